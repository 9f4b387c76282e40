// Multiplication by ConvRot's two Hadamard matrices, as a fast transform with butterfly passes.
// Both are Kronecker powers of a small matrix, so each digit of a value's index takes one pass: a
// base-4 digit for the regular matrix, a bit for Sylvester's.
//
// Floats hold the sums of int8 codes exactly, as 128 * 65536 is below 2^24.
#include "kernels/body/body.h"

#include "base/bytes.h"

#include <math.h>

enum {
    RUN = 16,       // the values that the first pass mixes, in one half of four vectors
    PAIR = 2 * RUN, // the values in both halves
    TILE = 1024     // the values that stay in the cache from pass to pass
};

INLINE bool is_regular(size_t group) {
    return (group & 0x55555555) != 0;
}

// x[i] becomes (x[0] + x[1] + x[2] + x[3]) / 2 - x[3 - i].
INLINE void mix_regular(f32x8 x[4]) {
    f32x8 mean = f_mul(f_add(f_add(x[0], x[3]), f_add(x[1], x[2])), f_splat(0.5F));
    f32x8 x0 = x[0], x1 = x[1];
    x[0] = f_sub(mean, x[3]);
    x[1] = f_sub(mean, x[2]);
    x[2] = f_sub(mean, x1);
    x[3] = f_sub(mean, x0);
}

INLINE f32x8 mix_regular_in_lanes(f32x8 x) {
    f32x8 reversed = f_swap_3(x), sum = f_add(x, reversed);
    return f_sub(f_mul(f_add(sum, f_swap_1(sum)), f_splat(0.5F)), reversed);
}

INLINE void mix_sylvester(f32x8 *a, f32x8 *b) {
    f32x8 sum = f_add(*a, *b);
    *b = f_sub(*a, *b);
    *a = sum;
}

INLINE f32x8 mix_sylvester_in_lanes(f32x8 x) {
    static const float by_bit_0[] = {1, -1, 1, -1, 1, -1, 1, -1};
    static const float by_bit_1[] = {1, 1, -1, -1, 1, 1, -1, -1};
    x = f_add(f_swap_1(x), f_mul(x, f_load(by_bit_0)));
    return f_add(f_swap_2(x), f_mul(x, f_load(by_bit_1)));
}

// Does the passes whose strides are below RUN.
INLINE void mix_pair(float *values, size_t group, bool regular) {
    f32x8 x[4];
    for (int k = 0; k < 4; k++)
        x[k] = f_load_halves(values + 4 * k, values + 4 * k + RUN);
    for (int k = 0; k < 4; k++)
        x[k] = regular ? mix_regular_in_lanes(x[k]) : mix_sylvester_in_lanes(x[k]);
    if (!regular) {
        mix_sylvester(&x[0], &x[1]);
        mix_sylvester(&x[2], &x[3]);
    }
    if (group >= RUN && regular) {
        mix_regular(x);
    } else if (group >= RUN) {
        mix_sylvester(&x[0], &x[2]);
        mix_sylvester(&x[1], &x[3]);
    }
    for (int k = 0; k < 4; k++)
        f_store_halves(values + 4 * k, values + 4 * k + RUN, x[k]);
}

INLINE void first_pass(float *values, size_t count, size_t group, bool regular) {
    size_t i = 0;
    for (; i + PAIR <= count; i += PAIR)
        mix_pair(values + i, group, regular);
    if (i < count) {
        float padded[PAIR] = {0};
        memcpy(padded, values + i, (count - i) * sizeof *values);
        mix_pair(padded, group, regular);
        memcpy(values + i, padded, (count - i) * sizeof *values);
    }
}

// One butterfly pass over values that are `stride` apart, whose results are multiplied by `factor`
// unless that is NULL.
INLINE void later_pass(float *values, size_t count, size_t stride, bool regular,
                       const float *factor) {
    const size_t radix = regular ? 4 : 2;
    const f32x8 scale = f_splat(factor ? *factor : 1);
    for (float *span = values; span < values + count; span += radix * stride) {
        for (size_t i = 0; i < stride; i += LANES) {
            f32x8 x[4];
            for (size_t k = 0; k < radix; k++)
                x[k] = f_load(span + i + k * stride);
            if (regular)
                mix_regular(x);
            else
                mix_sylvester(&x[0], &x[1]);
            for (size_t k = 0; k < radix; k++)
                f_store(span + i + k * stride, factor ? f_mul(x[k], scale) : x[k]);
        }
    }
}

// Does the passes from `stride` up, and multiplies by `factor`.
INLINE void last_passes(float *values, size_t count, size_t group, size_t stride, bool regular,
                        float factor) {
    const size_t radix = regular ? 4 : 2;
    for (; stride * radix < group; stride *= radix)
        later_pass(values, count, stride, regular, NULL);
    if (stride < group)
        later_pass(values, count, stride, regular, &factor);
    else
        KERNEL(scale)(values, count, factor);
}

static void rotate_floats(float *values, size_t count, size_t group, float scale) {
    const size_t tile = tg_max(group, TILE);
    const float sylvester_scale = (float)(scale / sqrt((double)group));
    for (size_t i = 0; i < count; i += tile) {
        const size_t length = tg_min(tile, count - i);
        if (is_regular(group)) {
            first_pass(values + i, length, group, true);
            last_passes(values + i, length, group, RUN, true, scale);
        } else {
            first_pass(values + i, length, group, false);
            last_passes(values + i, length, group, RUN, false, sylvester_scale);
        }
    }
}

void KERNEL(rotate)(float *values, size_t count, size_t group) {
    rotate_floats(values, count, group, 1);
}

// For int8 codes, the regular matrix's first four passes are done in 16-bit integers, which is
// faster. These passes leave out the division by 2, and their sums just fit: a row of the 256 x 256
// matrix has 136 entries of 1 and 120 of -1, so no sum exceeds 136 * 128 + 120 * 127.
enum {
    MAX_CODES = 256
};

INLINE u16x8 mix_codes_in_lanes(u16x8 x) {
    u16x8 reversed = __builtin_shufflevector(x, x, 3, 2, 1, 0, 7, 6, 5, 4), sum = x + reversed;
    return __builtin_shufflevector(sum, sum, 1, 0, 3, 2, 5, 4, 7, 6) + (x - reversed);
}

INLINE u16x8 swap_halves(u16x8 x) {
    return __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
}

INLINE void mix_run_of_codes(const int8_t *codes, u16x8 x[2]) {
    u16x8 first = mix_codes_in_lanes(u16_load_i8(codes));
    u16x8 second = swap_halves(mix_codes_in_lanes(u16_load_i8(codes + LANES)));
    u16x8 sum = first + second, difference = first - second;
    x[0] = swap_halves(sum) + difference;
    x[1] = sum - swap_halves(difference);
}

// One butterfly on four vectors that are `stride` apart.
INLINE void mix_codes(u16x8 *x, size_t stride) {
    u16x8 outer = x[0] + x[3 * stride], outer_difference = x[0] - x[3 * stride];
    u16x8 inner = x[stride] + x[2 * stride], inner_difference = x[stride] - x[2 * stride];
    x[0] = inner + outer_difference;
    x[stride] = outer + inner_difference;
    x[2 * stride] = outer - inner_difference;
    x[3 * stride] = inner - outer_difference;
}

// Rotates 64 or 256 codes, and multiplies them by `factor`.
INLINE void rotate_codes(const int8_t *codes, float *values, size_t count, float factor) {
    u16x8 x[MAX_CODES / LANES];
    for (size_t at = 0; at < count / LANES; at += 8) {
        for (size_t k = 0; k < 8; k += 2)
            mix_run_of_codes(codes + (at + k) * LANES, &x[at + k]);
        mix_codes(&x[at], 2);
        mix_codes(&x[at + 1], 2);
    }
    const f32x8 scale = f_splat(factor / (count == MAX_CODES ? 16.0F : 8.0F));
    for (size_t at = 0; at < 8; at++) {
        if (count == MAX_CODES)
            mix_codes(&x[at], 8);
        for (size_t k = at; k < count / LANES; k += 8)
            f_store(values + k * LANES, f_mul(f_from_int(i_from_i16(x[k])), scale));
    }
}

void KERNEL(rotate_int8)(const int8_t *codes, float *values, size_t count, size_t group,
                         float scale) {
    if (!is_regular(group) || group < 64) {
        KERNEL(decode_i8)(codes, values, count);
        rotate_floats(values, count, group, scale);
        return;
    }
    for (size_t i = 0; i < count; i += group) {
        if (group == 64)
            rotate_codes(codes + i, values + i, 64, scale);
        for (size_t k = i; k + MAX_CODES <= i + group; k += MAX_CODES)
            rotate_codes(codes + k, values + k, MAX_CODES, group == MAX_CODES ? scale : 1);
        if (group > MAX_CODES)
            last_passes(values + i, group, group, MAX_CODES, true, scale);
    }
}
