// Rounding to int8 and E4M3 on every instruction set, in guarded buffers.
#include "kernel_support.h"

enum {
    MOST = 257
};

static const size_t lengths[] = {0, 1, 7, 31, 32, 33, 100, MOST};
static const float scale = 0.37F;

static double e4m3_value(unsigned code) {
    unsigned exponent = code >> 3 & 15, mantissa = code & 7;
    double magnitude = exponent ? ldexp(8 + mantissa, (int)exponent - 10) : ldexp(mantissa, -9);
    return code & 128 ? -magnitude : magnitude;
}

// By trying every finite code of that sign.
static uint8_t nearest_e4m3(float x) {
    unsigned sign = signbit(x) ? 128 : 0, best = sign;
    for (unsigned code = sign + 1; code < sign + 127; code++) {
        double closer = fabs(e4m3_value(best) - x) - fabs(e4m3_value(code) - x);
        if (closer > 0 || (closer == 0 && code % 2 == 0))
            best = code;
    }
    return (uint8_t)best;
}

static void check_rounding(const tg_kernels *set, tg_type type, const float *values, size_t count) {
    guarded in = guard(values, count * sizeof *values), out = guard(NULL, count);
    if (type == TG_I8)
        set->round_int8(in.data, out.data, count, scale, -127);
    else
        set->round_e4m3(in.data, out.data, count, scale);
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        float x = values[i] / scale, whole = rintf(fminf(fmaxf(x, -127), 127));
        uint8_t code = type == TG_I8 ? (uint8_t)(int)whole : nearest_e4m3(x);
        assert_int_equal(((const uint8_t *)out.data)[i], code);
        squares += pow(x - (type == TG_I8 ? whole : e4m3_value(code)), 2);
    }
    float error = set->rounding_error(type, in.data, count, scale);
    assert_true(error == tg_kernels_at(0)->rounding_error(type, in.data, count, scale));
    assert_true(fabs(error - squares) <= 1e-3 * squares + 1e-6);
    release(in);
    release(out);
}

static void codes_are_the_nearest(void **state) {
    (void)state;
    static const float peaks[] = {0.004F, 40, 200}; // subnormal in E4M3, usual, and clipped
    uint64_t seed = 1;
    float values[MOST];
    for (size_t trial = 0; trial < COUNT_OF(lengths) * COUNT_OF(peaks); trial++) {
        size_t count = lengths[trial % COUNT_OF(lengths)];
        fill(values, count, HEAVY_TAILS, peaks[trial / COUNT_OF(lengths)], &seed);
        FOR_EACH_SET(set) {
            check_rounding(set, TG_I8, values, count);
            check_rounding(set, TG_F8_E4M3, values, count);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(codes_are_the_nearest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
