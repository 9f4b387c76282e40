#include "kernels/body/sub_blocks.h"

INLINE void apply_importance(const float *importance, int length, sub_blocks *loaded) {
    f32x8 shares[BLOCK];
    const f32x8 greatest = load_importance(importance, length, shares);
    const f32x8 inverse = f_div(f_splat(1), greatest);
    for (int i = 0; i < length; i++) {
        f32x8 share = f_fma(shares[i], inverse, f_splat(LEAST_IMPORTANCE));
        loaded->weight[i] = f_mul(share, loaded->weight[i]);
    }
    loaded->weight_scale = f_mul(loaded->weight_scale, f_clamp(greatest, 0x1p-60F, 0x1p60F));
}

INLINE void load(const float *values, const float *importance, int length, float rms_weight,
                 sub_blocks *loaded) {
    const f32x8 rms = load_values(values, length, loaded->x, &loaded->low, &loaded->high);
    const f32x8 base = f_mul(rms, f_splat(importance ? RMS_WEIGHT_WITH_IMPORTANCE : rms_weight));
    for (int i = 0; i < length; i++)
        loaded->weight[i] = f_add(f_abs(loaded->x[i]), base);
    loaded->weight_scale = f_div(f_splat(1), rms);
    loaded->length = length;
    if (importance)
        apply_importance(importance, length, loaded);
}

void KERNEL(load_sub_blocks)(const float *values, const float *importance, int length,
                             float rms_weight, sub_blocks *loaded) {
    if (length == 16)
        load(values, importance, 16, rms_weight, loaded);
    else
        load(values, importance, 32, rms_weight, loaded);
}

INLINE void round_to_codes(const float *values, int length, int top, batch *found) {
    for (int start = 0; start < BATCH; start += BLOCK) {
        i32x8 rounded[4];
        for (int k = 0; k < 4; k++) {
            int sub_block = start / length + k * LANES / length;
            f32x8 code =
                f_fma(f_load(values + start + k * LANES), f_splat(found->factors[sub_block]),
                      f_splat(found->shifts[sub_block]));
            rounded[k] = f_round_to_int(code);
        }
        i_store_i8(found->codes + start, rounded, 0, (int8_t)top);
    }
}

void KERNEL(round_to_codes)(const float *values, int length, int top, batch *found) {
    if (length == 16)
        round_to_codes(values, 16, top, found);
    else
        round_to_codes(values, 32, top, found);
}
