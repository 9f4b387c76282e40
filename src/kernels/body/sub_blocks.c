#include "kernels/body/sub_blocks.h"

// Returns the sum of squares.
INLINE f32x8 load_values(const float *values, int length, sub_blocks *loaded) {
    f32x8 low = f_splat(0x1p127F), high = f_splat(-0x1p127F), squares = f_splat(0);
    for (int i = 0; i < length; i += 4) {
        f32x8 x[4];
        load_transposed(values + i, length, x);
        for (int k = 0; k < 4; k++)
            loaded->x[i + k] = x[k];
        low = f_min(low, f_min(f_min(x[0], x[1]), f_min(x[2], x[3])));
        high = f_max(high, f_max(f_max(x[0], x[1]), f_max(x[2], x[3])));
        squares = f_add(squares, f_add(f_fma(x[0], x[0], f_mul(x[1], x[1])),
                                       f_fma(x[2], x[2], f_mul(x[3], x[3]))));
    }
    loaded->low = low;
    loaded->high = high;
    return squares;
}

// Multiplies each value's weight by its importance relative to the greatest in its sub-block. That
// ratio is kept slightly above 0, so no value is ignored altogether, and a sub-block whose
// importance is all zero is weighted by magnitude alone.
static void apply_importance(const float *importance, sub_blocks *loaded) {
    f32x8 shares[BLOCK], greatest = f_splat(0x1p-120F);
    for (int i = 0; i < loaded->length; i += 4) {
        load_transposed(importance + i, loaded->length, &shares[i]);
        for (int k = 0; k < 4; k++)
            greatest = f_max(greatest, shares[i + k]);
    }
    const f32x8 inverse = f_div(f_splat(1), greatest);
    for (int i = 0; i < loaded->length; i++) {
        f32x8 share = f_fma(shares[i], inverse, f_splat(0x1p-10F));
        loaded->weight[i] = f_mul(share, loaded->weight[i]);
    }
    loaded->weight_scale = f_mul(loaded->weight_scale, f_clamp(greatest, 0x1p-60F, 0x1p60F));
}

INLINE void load(const float *values, const float *importance, int length, float rms_weight,
                 sub_blocks *loaded) {
    f32x8 mean_square = f_mul(load_values(values, length, loaded), f_splat(1 / (float)length));
    f32x8 rms = f_add(f_sqrt(mean_square), f_splat(NEGLIGIBLE));
    // Importance says more about a value than its magnitude does, so with importance a larger
    // constant term reduces the influence of magnitude.
    f32x8 base = f_mul(rms, f_splat(importance ? 2 : rms_weight));
    for (int i = 0; i < length; i++)
        loaded->weight[i] = f_add(f_abs(loaded->x[i]), base);
    loaded->weight_scale = f_div(f_splat(1), rms);
    loaded->length = length;
    if (importance)
        apply_importance(importance, loaded);
}

void KERNEL(load_sub_blocks)(const float *values, const float *importance, int length,
                             float rms_weight, sub_blocks *loaded) {
    if (length == 16)
        load(values, importance, 16, rms_weight, loaded);
    else
        load(values, importance, 32, rms_weight, loaded);
}

INLINE void round_to_codes(const float *values, int length, const float *factors,
                           const float *shifts, int top, uint8_t codes[BATCH]) {
    for (int start = 0; start < BATCH; start += BLOCK) {
        i32x8 rounded[4];
        for (int k = 0; k < 4; k++) {
            int sub_block = start / length + k * LANES / length;
            f32x8 code = f_fma(f_load(values + start + k * LANES), f_splat(factors[sub_block]),
                               f_splat(shifts[sub_block]));
            rounded[k] = f_round_to_int(code);
        }
        i_store_i8(codes + start, rounded, 0, (int8_t)top);
    }
}

void KERNEL(round_to_codes)(const float *values, int length, const float *factors,
                            const float *shifts, int top, uint8_t codes[BATCH]) {
    if (length == 16)
        round_to_codes(values, 16, factors, shifts, top, codes);
    else
        round_to_codes(values, 32, factors, shifts, top, codes);
}
