// Rounding runs of values that share one f32 scale to int8 or to E4M3, as ComfyUI stores them.
//
// Values are divided by the scale rather than multiplied by its inverse, so that the codes are
// those of round(value / scale), and codes that were decoded with that scale come back unchanged.
#include "kernels/body/body.h"

enum {
    STREAMS = 4,
    STRIDE = STREAMS * LANES
};

typedef i32x8 code_fn(f32x8 quotient);

INLINE i32x8 int8_code(f32x8 x) {
    return f_round_to_int(f_clamp(x, INT8_MIN, INT8_MAX));
}

INLINE f32x8 e4m3_magnitude(f32x8 x) {
    return f_clamp(f_abs(x), 0, 448);
}

INLINE f32x8 e4m3_rounder(f32x8 magnitude) {
    return f_rounder(magnitude, 0x1p-6F, 3);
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

// A float type has the same precision at any power of two, so the scale need only avoid clipping.
void KERNEL(round_mxfp8)(const float *values, void *codes, uint8_t *exponents, size_t count) {
    for (size_t at = 0; at < count; at += STRIDE) {
        f32x8 peak = f_splat(0);
        for (int k = 0; k < STREAMS; k++)
            peak = f_max(f_abs(f_load(values + at + k * LANES)), peak);
        peak = f_min(f_across(f_max, peak), f_splat(0x1p127F));
        // 448 is 1.75 * 2^8, so a peak whose mantissa is greater needs one more.
        i32x8 bits = i_and(i_add(f_bits(peak), i_splat(0x1FFFFF - (8 << 23))), i_splat(-(1 << 23)));
        bits = i_max(bits, i_splat(1 << 23));
        round_stride(e4m3_code, values + at, f_from_bits(bits), INT8_MIN, (int8_t *)codes + at);
        *exponents++ = (uint8_t)f_first(f_from_int(i_shift_right(bits, 23)));
    }
}

typedef f32x8 error_fn(f32x8 quotient);

INLINE f32x8 int8_error(f32x8 x) {
    return f_sub(x, f_round(f_clamp(x, -INT8_MAX, INT8_MAX)));
}

INLINE f32x8 int4_error(f32x8 x) {
    return f_sub(x, f_round(f_clamp(x, -8, 7)));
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
    if (type == TG_W4A4)
        return sum_errors(int4_error, values, count, scale);
    return type == TG_I8 ? sum_errors(int8_error, values, count, scale)
                         : sum_errors(e4m3_error, values, count, scale);
}
