// The float, integer and rotation kernels against their definitions.
#include "kernel_support.h"

#include "base/bytes.h"

typedef struct {
    tg_type type;
    int exponent_bits, mantissa_bits, bias;
} float_format;

static const float_format f16 = {TG_F16, 5, 10, 15}, bf16 = {TG_BF16, 8, 7, 127};

// The value of the bits without the sign, treating infinity and NaN codes as ordinary numbers.
static double magnitude_of(const float_format *format, unsigned bits) {
    const unsigned one = 1U << format->mantissa_bits, exponent = bits / one;
    return ldexp(exponent ? one + bits % one : bits,
                 (exponent ? (int)exponent : 1) - format->bias - format->mantissa_bits);
}

static double value_of(const float_format *format, unsigned bits) {
    const unsigned sign = 1U << (format->exponent_bits + format->mantissa_bits);
    const unsigned infinity = sign - (1U << format->mantissa_bits), magnitude = bits % sign;
    const double factor = bits & sign ? -1 : 1;
    if (format->type == TG_F8_E8M0)
        return bits == 0xFF ? NAN : ldexp(1, (int)bits - 127);
    if (format->type == TG_F8_E4M3)
        return magnitude == 0x7F ? NAN : factor * magnitude_of(format, magnitude);
    if (format->type == TG_F8_E4M3FNUZ || format->type == TG_F8_E5M2FNUZ)
        return bits == 0x80 ? NAN : factor * magnitude_of(format, magnitude);
    if (magnitude >= infinity)
        return magnitude == infinity ? factor * INFINITY : NAN;
    return factor * magnitude_of(format, magnitude);
}

static void every_small_float_decodes(void **state) {
    (void)state;
    const float_format formats[] = {f16,
                                    bf16,
                                    {TG_F8_E4M3, 4, 3, 7},
                                    {TG_F8_E5M2, 5, 2, 15},
                                    {TG_F8_E4M3FNUZ, 4, 3, 8},
                                    {TG_F8_E5M2FNUZ, 5, 2, 16},
                                    {TG_F8_E8M0, 8, 0, 127}};
    FOR_EACH_SET(set) {
        for (const float_format *format = formats; format < formats + COUNT_OF(formats); format++) {
            const size_t width = tg_type_of(format->type)->block_bytes;
            for (unsigned bits = 0; bits < 1U << (8 * width); bits++) {
                uint8_t stored[2 * 67] = {0};
                float value;
                tg_store_le(stored + bits % 67 * width, width, bits);
                set->decode[format->type](stored + bits % 67 * width, &value, 1);
                const double expected = value_of(format, bits);
                assert_true(isnan(expected) ? isnan(value) : value == expected);
                assert_true(isnan(expected) || !signbit(value) == !signbit(expected));
                assert_true(set->all_finite(format->type, stored, 67) == !!isfinite(expected));
            }
        }
    }
}

// Tries each value, the point halfway to the next, and the floats on both sides of that.
static void check_rounding(const tg_kernels *set, const float_format *format) {
    const unsigned infinity = 0x8000 - (1U << format->mantissa_bits);
    for (unsigned bits = 0; bits < infinity; bits++) {
        const double value = magnitude_of(format, bits);
        const float half = (float)((value + magnitude_of(format, bits + 1)) / 2);
        float values[8] = {(float)value, nextafterf(half, 0), half, nextafterf(half, INFINITY)};
        const unsigned expected[4] = {bits, bits, bits + bits % 2, bits + 1};
        for (int i = 0; i < 4; i++)
            values[i + 4] = -values[i];
        uint16_t stored[8];
        set->encode[format->type](values, stored, 8, TG_EFFORT_NORMAL, NULL);
        for (unsigned i = 0; i < 8; i++) {
            assert_int_equal(stored[i], expected[i % 4] | i / 4 << 15);
            assert_true(format->type != TG_F16 || tg_f16_from_f32(values[i]) == stored[i]);
        }
        assert_true(format->type != TG_F16 || tg_f16_to_f32((uint16_t)bits) == value);
    }
    // Infinity, the largest float, and NaNs whose payload would round away or carry.
    const uint32_t special_bits[] = {0xFF800000, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF};
    float specials[4];
    uint16_t stored[4];
    memcpy(specials, special_bits, sizeof specials);
    set->encode[format->type](specials, stored, 4, TG_EFFORT_NORMAL, NULL);
    assert_true(stored[0] == (0x8000 | infinity) && stored[1] == infinity);
    assert_true(isnan(value_of(format, stored[2])) && isnan(value_of(format, stored[3])));
}

static void floats_round_to_nearest_even(void **state) {
    (void)state;
    FOR_EACH_SET(set) {
        check_rounding(set, &f16);
        check_rounding(set, &bf16);
    }
}

static void wide_types_decode(void **state) {
    (void)state;
    static const struct {
        uint64_t bits;
        tg_type type;
        float value;
    } cases[] = {
        {0xC004000000000000, TG_F64, -2.5F},
        {0x7FF0000000000000, TG_F64, INFINITY},
        {0xFF7FFFFF, TG_F32, -FLT_MAX},
        {0xFF800000, TG_F32, -INFINITY},
        {1ULL << 63, TG_I64, -0x1p63F},
        {1ULL << 63, TG_U64, 0x1p63F},
        {1U << 31, TG_I32, -0x1p31F},
        {1U << 31, TG_U32, 0x1p31F},
        {0xFFFE, TG_I16, -2},
        {0xFFFE, TG_U16, 65534},
        {0x80, TG_I8, -128},
        {0x80, TG_U8, 128},
        {2, TG_BOOL, 1},
    };
    FOR_EACH_SET(set) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            const size_t width = tg_type_of(cases[i].type)->block_bytes;
            uint8_t stored[1 + 2 * 8] = {0};
            float values[2];
            tg_store_le(stored + 1 + width, width, cases[i].bits);
            set->decode[cases[i].type](stored + 1, values, 2);
            assert_true(values[0] == 0 && values[1] == cases[i].value);
            assert_true(set->all_finite(cases[i].type, stored + 1, 2) == !!isfinite(values[1]));
        }
    }
}

static void measurements_see_every_value(void **state) {
    (void)state;
    FOR_EACH_SET(set) {
        for (size_t at = 0; at < 48; at++) {
            float values[48], others[48];
            for (size_t i = 0; i < 48; i++) {
                values[i] = i == at ? -5 : 2;
                others[i] = i == at ? -8 : 1;
            }
            const tg_scan scan = set->scan(values, 48);
            assert_true(scan.peak == 5 && scan.sum_squares == 25 + 47 * 4);

            const tg_comparison expected[] = {{24 * 4, 24, 24, 2, 1},
                                              {25 + 23 * 4, 64 + 23, 9 + 23, 5, 3}};
            tg_comparison spans[2];
            set->compare(values, others, 24, 2, spans);
            assert_memory_equal(&spans[at / 24], &expected[1], sizeof *spans);
            assert_memory_equal(&spans[1 - at / 24], &expected[0], sizeof *spans);

            values[at] = at % 2 ? -NAN : -INFINITY;
            assert_false(isfinite(set->scan(values, 48).peak));
            set->compare(others, values, 48, 1, spans);
            assert_false(isfinite(spans[0].peak_error));
        }
    }
}

static int hadamard_sign(size_t group, size_t row, size_t column) {
    size_t power_of_4 = 1;
    int regular = 1, sylvester = 1;
    for (; power_of_4 < group; power_of_4 *= 4)
        regular *= row / power_of_4 % 4 + column / power_of_4 % 4 == 3 ? -1 : 1;
    for (size_t bits = row & column; bits; bits &= bits - 1)
        sylvester = -sylvester;
    return power_of_4 == group ? regular : sylvester;
}

static void rotation_is_the_matrix_product(void **state) {
    (void)state;
    static int8_t codes[2 * 65536];
    static float from_codes[2 * 65536], from_floats[2 * 65536];
    uint64_t seed = 1;
    FOR_EACH_SET(set) {
        for (size_t group = 4; group <= 65536; group *= 2) {
            // The second group gets the codes that give its first output the largest magnitude.
            random_bytes(&seed, codes, group);
            for (size_t i = 0; i < group; i++)
                codes[group + i] = hadamard_sign(group, 0, i) > 0 ? -128 : 127;
            set->rotate_int8(codes, from_codes, 2 * group, group, 0.3F);
            set->decode[TG_I8](codes, from_floats, 2 * group);
            set->rotate(from_floats, 2 * group, group);
            const double root = sqrt((double)group);
            const double tolerance = root == floor(root) ? 0 : 0x1p-22;
            for (size_t trial = 0; trial < (group <= 256 ? 2 * group : 8); trial++) {
                const size_t at = group <= 256 ? trial : trial ? random_bits(&seed) % group : group;
                double sum = 0;
                for (size_t i = 0; i < group; i++)
                    sum += hadamard_sign(group, at % group, i) * codes[at - at % group + i];
                sum /= root;
                assert_true(fabs(from_floats[at] - sum) <= tolerance * fabs(sum));
                assert_true(fabsf(from_codes[at] - (float)(sum * 0.3F)) <= tolerance * fabs(sum));
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_float_decodes),
        cmocka_unit_test(floats_round_to_nearest_even),
        cmocka_unit_test(wide_types_decode),
        cmocka_unit_test(measurements_see_every_value),
        cmocka_unit_test(rotation_is_the_matrix_product),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
