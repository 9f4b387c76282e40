// Decoding and encoding floats of every width. Int8 is here too, because scaled checkpoints use it
// as they use fp8.
#include "kernels/body/body.h"

#include <assert.h>
#include <math.h>

enum {
    F16_NAN = 0x7E00,
    F32_INFINITY = 0x7F800000,
    F32_QUIET = 0x400000
};

// Widens eight stored values.
typedef f32x8 widen_fn(const uint8_t *stored);

INLINE f32x8 widen_half(const uint8_t *stored) {
    return f_from_f16(u16_load(stored));
}

INLINE f32x8 widen_bf16(const uint8_t *stored) {
    return f_from_bf16(u16_load(stored));
}

INLINE f32x8 widen_i8(const uint8_t *stored) {
    return f_from_int(i_load_i8(stored));
}

// The 8-bit floats are converted through f16, whose conversion handles subnormals at full speed. An
// f16 has an exponent bias of 15, where E4M3 has 7 and E4M3FNUZ 8, so those results must still be
// multiplied by 2^8 or 2^7.
INLINE f32x8 widen_e4m3_over_256(const uint8_t *stored) {
    // Bit 14 starts as a copy of the sign. Only a NaN carries into it, and so leaves it set.
    u16x8 half = u16_load_i8(stored) << 7;
    return f_from_f16(half ^ ((half + 0x80) & 0x4000));
}

INLINE f32x8 widen_e4m3(const uint8_t *stored) {
    return f_mul(widen_e4m3_over_256(stored), f_splat(256));
}

INLINE f32x8 widen_e4m3fnuz(const uint8_t *stored) {
    u16x8 half = (u16_load_i8(stored) << 7) & 0xBF80;
    half |= (u16x8)(half == 0x8000) & F16_NAN;
    return f_mul(f_from_f16(half), f_splat(0x1p7F));
}

INLINE f32x8 widen_e5m2(const uint8_t *stored) {
    return f_from_f16(u16_load_i8(stored) << 8);
}

INLINE f32x8 widen_e5m2fnuz(const uint8_t *stored) {
    u16x8 half = u16_load_i8(stored) << 8;
    // Each value is half of the f16 that has the same bits. The top exponent means infinity or NaN
    // in f16 but not in this type, so those values are halved by decrementing the exponent instead.
    u16x8 top = (u16x8)((half & 0x7C00) == 0x7C00);
    half = (half - (top & 0x400)) | ((u16x8)(half == 0x8000) & F16_NAN);
    return f_mul(f_from_f16(half), f_from_f16(0x3800 + (top & 0x400)));
}

INLINE f32x8 widen_e8m0(const uint8_t *stored) {
    u16x8 exponent = u16_load_i8(stored) & 0xFF;
    // As a BF16, both 2^-127 and NaN have the top bit of the mantissa set.
    u16x8 bf16 = exponent << 7 | ((u16x8)((exponent == 0) | (exponent == 0xFF)) & 0x40);
    return f_from_bf16(bf16);
}

// If `factor` is NULL, nothing is multiplied, so even a NaN keeps all its bits.
INLINE void decode(widen_fn *widen, size_t width, const uint8_t *stored, float *values,
                   size_t count, const float *factor) {
    const f32x8 scale = f_splat(factor ? *factor : 1);
    size_t i = 0;
#pragma GCC unroll 2
    for (; i < count - count % LANES; i += LANES) {
        f32x8 wide = widen(stored + i * width);
        f_store(values + i, factor ? f_mul(wide, scale) : wide);
    }
    if (i < count) {
        uint8_t padded[2 * LANES] = {0};
        memcpy(padded, stored + i * width, (count - i) * width);
        f32x8 wide = factor ? f_mul(widen(padded), scale) : widen(padded);
        memcpy(values + i, &wide, (count - i) * sizeof *values);
    }
}

#define DECODER(name, widen, width)                                                                \
    void KERNEL(name)(const void *stored, float *values, size_t count) {                           \
        decode(widen, width, stored, values, count, NULL);                                         \
    }

DECODER(decode_f16, widen_half, 2)
DECODER(decode_bf16, widen_bf16, 2)
DECODER(decode_e4m3, widen_e4m3, 1)
DECODER(decode_e5m2, widen_e5m2, 1)
DECODER(decode_e4m3fnuz, widen_e4m3fnuz, 1)
DECODER(decode_e5m2fnuz, widen_e5m2fnuz, 1)
DECODER(decode_e8m0, widen_e8m0, 1)
DECODER(decode_i8, widen_i8, 1)

void KERNEL(decode_f64)(const void *stored, float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, (const uint8_t *)stored + i * sizeof value, sizeof value);
        values[i] = (float)value;
    }
}

void KERNEL(decode_f32)(const void *stored, float *values, size_t count) {
    if (count > 0)
        memmove(values, stored, count * sizeof *values);
}

void KERNEL(decode_scaled)(tg_type type, const void *stored, float *values, size_t count,
                           float factor) {
    switch (type) {
    case TG_F8_E4M3:
        // This is the most common source, so fold its factor of 256 into the scale.
        if (isfinite(factor * 256))
            decode(widen_e4m3_over_256, 1, stored, values, count, &(float){factor * 256});
        else
            decode(widen_e4m3, 1, stored, values, count, &factor);
        break;
    case TG_F8_E5M2:
        decode(widen_e5m2, 1, stored, values, count, &factor);
        break;
    case TG_F8_E4M3FNUZ:
        decode(widen_e4m3fnuz, 1, stored, values, count, &factor);
        break;
    case TG_F8_E5M2FNUZ:
        decode(widen_e5m2fnuz, 1, stored, values, count, &factor);
        break;
    case TG_F8_E8M0:
        decode(widen_e8m0, 1, stored, values, count, &factor);
        break;
    default:
        assert(type == TG_I8);
        decode(widen_i8, 1, stored, values, count, &factor);
    }
}

void KERNEL(scale)(float *values, size_t count, float factor) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        f_store(values + i, f_mul(f_load(values + i), f_splat(factor)));
    for (; i < count; i++)
        values[i] *= factor;
}

INLINE u16x8 narrow_to_bf16(f32x8 value) {
    i32x8 bits = f_bits(value);
    i32x8 odd = i_and(i_shift_right(bits, 16), i_splat(1));
    i32x8 rounded = i_add(i_add(bits, i_splat(0x7FFF)), odd);
    i32x8 nan = i_less(i_splat(F32_INFINITY), f_bits(f_abs(value)));
    f32x8 kept = f_pick(nan, f_from_bits(i_or(bits, i_splat(F32_QUIET))), f_from_bits(rounded));
    return i_to_u16(i_shift_right(f_bits(kept), 16));
}

INLINE void encode(u16x8 (*narrow)(f32x8), const float *values, uint8_t *stored, size_t count) {
    size_t i = 0;
#pragma GCC unroll 2
    for (; i < count - count % LANES; i += LANES)
        u16_store(stored + 2 * i, narrow(f_load(values + i)));
    if (i < count) {
        float padded[LANES] = {0};
        memcpy(padded, values + i, (count - i) * sizeof *values);
        u16x8 narrowed = narrow(f_load(padded));
        memcpy(stored + 2 * i, &narrowed, 2 * (count - i));
    }
}

void KERNEL(encode_f32)(const float *values, void *stored, size_t count, tg_effort effort,
                        const float *importance) {
    (void)effort, (void)importance;
    if (count > 0)
        memmove(stored, values, count * sizeof *values);
}

void KERNEL(encode_f16)(const float *values, void *stored, size_t count, tg_effort effort,
                        const float *importance) {
    (void)effort, (void)importance;
    encode(f_to_f16, values, stored, count);
}

void KERNEL(encode_bf16)(const float *values, void *stored, size_t count, tg_effort effort,
                         const float *importance) {
    (void)effort, (void)importance;
    encode(narrow_to_bf16, values, stored, count);
}
