// The kernels for packed codes and their groups against scalar code, in guarded buffers.
#include "kernel_support.h"

static const size_t lengths[] = {1, 7, 8, 9, 33, 100, 2048, 2051, 4100};

enum {
    MOST = 4100
};

static guarded random_plane(tg_bit_plane *plane, size_t count, uint64_t *seed) {
    guarded bytes = guard(NULL, (plane->first * plane->width % 8 + count * plane->width + 7) / 8);
    random_bytes(seed, bytes.data, bytes.size);
    plane->bytes = bytes.data;
    return bytes;
}

static unsigned field_at(const tg_bit_plane *plane, size_t index) {
    if (plane->width == 0)
        return 0;
    const size_t bit = plane->first * plane->width % 8 + index * plane->width;
    const size_t shift = plane->high_first ? 4 - bit % 8 : bit % 8;
    return plane->bytes[bit / 8] >> shift & ((1U << plane->width) - 1);
}

static void check_codes(const tg_kernels *set, tg_packed_codes packed, size_t count,
                        uint64_t *seed) {
    guarded low = random_plane(&packed.low, count, seed),
            top = random_plane(&packed.top, count, seed);
    guarded out = guard(NULL, count * sizeof(float));
    set->decode_packed(&packed, out.data, count);
    const int half = 1 << (packed.low.width + packed.top.width - 1);
    for (size_t i = 0; i < count; i++) {
        const unsigned code = field_at(&packed.low, i) | field_at(&packed.top, i)
                                                             << packed.low.width;
        const float expected = packed.levels ? packed.levels[code] : (float)((int)code - half);
        assert_memory_equal((float *)out.data + i, &expected, sizeof expected);
    }
    release(low);
    release(top);
    release(out);
}

static void packed_codes_give_their_levels(void **state) {
    (void)state;
    uint64_t seed = 1;
    float eight[8], sixteen[16];
    fill(eight, 8, NORMAL, 1, &seed);
    fill(sixteen, 16, NORMAL, 1, &seed);
    const tg_packed_codes layouts[] = {
        {.low = {.width = 4}, .levels = sixteen},
        {.low = {.width = 4, .high_first = true}, .levels = sixteen},
        {.low = {.width = 4}},
        {.low = {.width = 2}, .top = {.width = 1}, .levels = eight},
        {.low = {.width = 4}, .top = {.width = 1}},
        {.low = {.width = 4}, .top = {.width = 2}},
    };
    FOR_EACH_SET(set) {
        for (size_t trial = 0; trial < COUNT_OF(layouts) * COUNT_OF(lengths); trial++) {
            tg_packed_codes packed = layouts[trial / COUNT_OF(lengths)];
            packed.low.first = packed.top.first = random_bits(&seed);
            check_codes(set, packed, lengths[trial % COUNT_OF(lengths)], &seed);
        }
    }
}

static float combined(tg_group_operation operation, float value, float operand) {
    if (operation == TG_GROUP_ADD)
        return value + operand;
    const float product = value * operand;
    if (operation == TG_GROUP_MULTIPLY)
        return product;
    return isfinite(product) ? fminf(fmaxf(rintf(product), -127), 127) : NAN;
}

static void check_groups(const tg_kernels *set, tg_group_operation operation, uint64_t size,
                         size_t count, uint64_t *seed) {
    const uint64_t first = random_bits(seed), skipped = first % size;
    const size_t group_count = (size_t)((skipped + count - 1) / size + 1);
    guarded operands = guard(NULL, group_count * sizeof(float));
    float *operand = operands.data, values[MOST];
    fill(operand, group_count, LATTICE, 32, seed);
    operand[group_count / 2] = group_count > 2 ? INFINITY : 3;
    fill(values, count, LATTICE, 16, seed);
    guarded out = guard(values, count * sizeof(float));
    set->apply_to_groups(operation, &(tg_groups){operand, first, size}, out.data, count);
    for (size_t i = 0; i < count; i++) {
        const float expected = combined(operation, values[i], operand[(skipped + i) / size]);
        const float found = ((float *)out.data)[i];
        assert_true(isnan(expected) ? isnan(found) : found == expected);
    }
    release(operands);
    release(out);
}

static void each_value_meets_its_groups_operand(void **state) {
    (void)state;
    static const uint64_t sizes[] = {1, 12, 16, 64, 1000};
    uint64_t seed = 2;
    FOR_EACH_SET(set) {
        for (tg_group_operation operation = 0; operation <= TG_GROUP_ADD; operation++)
            for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(lengths); i++)
                check_groups(set, operation, sizes[i / COUNT_OF(lengths)],
                             lengths[i % COUNT_OF(lengths)], &seed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_codes_give_their_levels),
        cmocka_unit_test(each_value_meets_its_groups_operand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
