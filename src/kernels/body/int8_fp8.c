// Rounding runs of values that share one f32 scale to int8 or to E4M3, as ComfyUI stores them.
//
// Values are divided by the scale rather than multiplied by its inverse, so that the codes are
// those of round(value / scale), and codes that were decoded with that scale come back unchanged.
#include "kernels/body/body.h"

enum {
    STREAMS = 4,
    STRIDE = STREAMS * LANES,
    F32_EXPONENT = 0x7F800000
};

typedef i32x8 code_fn(f32x8 quotient);

INLINE i32x8 int8_code(f32x8 x) {
    return f_round_to_int(f_clamp(x, INT8_MIN, INT8_MAX));
}

INLINE f32x8 e4m3_magnitude(f32x8 x) {
    return f_clamp(f_abs(x), 0, 448);
}

// The power of two whose last f32 digit is worth as much as the last E4M3 digit of `magnitude`.
// Adding it rounds to nearest even. E4M3 is subnormal below 2^-6.
INLINE f32x8 e4m3_rounder(f32x8 magnitude) {
    f32x8 power = f_from_bits(i_and(f_bits(magnitude), i_splat(F32_EXPONENT)));
    return f_mul(f_max(power, f_splat(0x1p-6F)), f_splat(0x1p20F));
}

// The byte as a signed number. The sum's low bits count steps, from 8 to 16 for a normal value, and
// each doubling of the rounder above its least, 2^14, adds 8 to the code.
INLINE i32x8 e4m3_code(f32x8 x) {
    f32x8 magnitude = e4m3_magnitude(x);
    i32x8 sum = f_bits(f_add(magnitude, e4m3_rounder(magnitude)));
    i32x8 exponent = i_add(i_shift_right(sum, 20), i_splat(-(127 + 14) * 8));
    i32x8 sign = i_and(i_less(f_bits(x), i_splat(0)), i_splat(INT8_MIN));
    return i_add(i_add(exponent, i_and(sum, i_splat(31))), sign);
}

INLINE void round_stride(code_fn *to_code, const float *values, f32x8 scale, int8_t lowest,
                         int8_t *codes) {
    i32x8 rounded[STREAMS];
    for (int k = 0; k < STREAMS; k++)
        rounded[k] = to_code(f_div(f_load(values + k * LANES), scale));
    i_store_i8(codes, rounded, lowest, INT8_MAX);
}

INLINE void round_all(code_fn *to_code, const float *values, int8_t *codes, size_t count,
                      float scale, int8_t lowest) {
    size_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE)
        round_stride(to_code, values + i, f_splat(scale), lowest, codes + i);
    if (i < count) {
        float padded[STRIDE] = {0};
        int8_t last[STRIDE];
        memcpy(padded, values + i, (count - i) * sizeof *values);
        round_stride(to_code, padded, f_splat(scale), lowest, last);
        memcpy(codes + i, last, count - i);
    }
}

void KERNEL(round_int8)(const float *values, void *codes, size_t count, float scale,
                        int8_t lowest) {
    round_all(int8_code, values, codes, count, scale, lowest);
}

void KERNEL(round_e4m3)(const float *values, void *codes, size_t count, float scale) {
    round_all(e4m3_code, values, codes, count, scale, INT8_MIN);
}

typedef f32x8 error_fn(f32x8 quotient);

INLINE f32x8 int8_error(f32x8 x) {
    return f_sub(x, f_round(f_clamp(x, -INT8_MAX, INT8_MAX)));
}

INLINE f32x8 e4m3_error(f32x8 x) {
    f32x8 magnitude = e4m3_magnitude(x), rounder = e4m3_rounder(magnitude);
    return f_sub(f_abs(x), f_sub(f_add(magnitude, rounder), rounder));
}

INLINE void add_errors(error_fn *error_of, const float *values, f32x8 inverse, f32x8 *sums) {
    for (int k = 0; k < STREAMS; k++) {
        f32x8 error = error_of(f_mul(f_load(values + k * LANES), inverse));
        sums[k] = f_add(sums[k], f_mul(error, error));
    }
}

INLINE float sum_errors(error_fn *error_of, const float *values, size_t count, float scale) {
    const f32x8 inverse = f_splat(1 / scale);
    f32x8 sums[STREAMS];
    for (int k = 0; k < STREAMS; k++)
        sums[k] = f_splat(0);
    size_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE)
        add_errors(error_of, values + i, inverse, sums);
    if (i < count) {
        float padded[STRIDE] = {0};
        memcpy(padded, values + i, (count - i) * sizeof *values);
        add_errors(error_of, padded, inverse, sums);
    }
    return f_first(f_across(f_add, f_add(f_add(sums[0], sums[1]), f_add(sums[2], sums[3]))));
}

float KERNEL(rounding_error)(tg_type type, const float *values, size_t count, float scale) {
    return type == TG_I8 ? sum_errors(int8_error, values, count, scale)
                         : sum_errors(e4m3_error, values, count, scale);
}
