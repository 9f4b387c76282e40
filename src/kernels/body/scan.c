// Scanning values for their range, and for NaN and infinity.
#include "kernels/body/body.h"

#include "base/bytes.h"

enum {
    STREAMS = 4, // independent sums, enough to hide the latency of an addition
    STRIDE = STREAMS * LANES
};

INLINE void scan_stride(const float *values, f32x8 *peak, f32x8 *squares) {
    for (int k = 0; k < STREAMS; k++) {
        f32x8 x = f_load(values + k * LANES);
        peak[k] = f_greater_magnitude(peak[k], f_abs(x));
        squares[k] = f_add(squares[k], f_mul(x, x));
    }
}

tg_scan KERNEL(scan)(const float *values, size_t count) {
    f32x8 peak[STREAMS], squares[STREAMS];
    for (int k = 0; k < STREAMS; k++)
        peak[k] = squares[k] = f_splat(0);
    size_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE)
        scan_stride(values + i, peak, squares);
    if (i < count) {
        float padded[STRIDE] = {0};
        memcpy(padded, values + i, (count - i) * sizeof *values);
        scan_stride(padded, peak, squares);
    }
    for (int k = 1; k < STREAMS; k++) {
        peak[0] = f_greater_magnitude(peak[0], peak[k]);
        squares[0] = f_add(squares[0], squares[k]);
    }

    uint32_t peak_bits[LANES], greatest = 0;
    float sums[LANES];
    f_store(peak_bits, peak[0]);
    f_store(sums, squares[0]);
    tg_scan scan = {0};
    for (int lane = 0; lane < LANES; lane++) {
        greatest = (uint32_t)tg_max(greatest, peak_bits[lane]);
        scan.sum_squares += sums[lane];
    }
    memcpy(&scan.peak, &greatest, sizeof greatest);
    return scan;
}

// Whether (byte & mask) != pattern for every byte. The compiler turns these loops into vector code.
INLINE bool no_byte_matches(const uint8_t *stored, size_t count, uint8_t mask, uint8_t pattern) {
    uint8_t nearest = UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        uint8_t difference = (stored[i] & mask) ^ pattern;
        nearest = difference < nearest ? difference : nearest;
    }
    return nearest != 0;
}

// Whether none of `count` 16-bit words, `stride` bytes apart, has all the bits of `exponent` set.
INLINE bool no_exponent_is_full(const uint8_t *stored, size_t count, size_t stride,
                                int16_t exponent) {
    int16_t greatest = 0;
    for (size_t i = 0; i < count; i++) {
        int16_t bits;
        memcpy(&bits, stored + i * stride, sizeof bits);
        bits = (int16_t)(bits & exponent);
        greatest = (int16_t)(bits > greatest ? bits : greatest);
    }
    return greatest != exponent;
}

static bool f32_all_finite(const uint8_t *stored, size_t count) {
    uint32_t carries = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, stored + i * sizeof bits, sizeof bits);
        carries |= (bits & 0x7F800000) + 0x800000;
    }
    return carries >> 31 == 0;
}

static bool scales_all_finite(const tg_type_facts *facts, const uint8_t *stored, size_t count) {
    for (size_t k = 0; k < facts->scale_count; k++)
        if (!no_exponent_is_full(stored + facts->scale_offset + 2 * k, count / facts->block_values,
                                 facts->block_bytes, 0x7C00))
            return false;
    return true;
}

// IQ1_M keeps an f16 in the top nibbles of its last four words.
static bool iq1_m_all_finite(const tg_type_facts *facts, const uint8_t *stored, size_t count) {
    for (size_t i = 0; i < count; i += facts->block_values) {
        stored += facts->block_bytes;
        if ((stored[-1] & 0x70) == 0x70 && (stored[-3] & 0xC0) == 0xC0)
            return false;
    }
    return true;
}

// MXFP4 starts with an E8M0 scale.
static bool mxfp4_all_finite(const tg_type_facts *facts, const uint8_t *stored, size_t count) {
    for (size_t i = 0; i < count; i += facts->block_values, stored += facts->block_bytes)
        if (*stored == 0xFF)
            return false;
    return true;
}

bool KERNEL(all_finite)(tg_type type, const void *stored, size_t count) {
    if (count == 0)
        return true;
    const tg_type_facts *facts = tg_type_of(type);
    switch (type) {
    case TG_F64:
        return no_exponent_is_full((const uint8_t *)stored + 6, count, 8, 0x7FF0);
    case TG_F32:
        return f32_all_finite(stored, count);
    case TG_F16:
        return no_exponent_is_full(stored, count, 2, 0x7C00);
    case TG_BF16:
        return no_exponent_is_full(stored, count, 2, 0x7F80);
    case TG_F8_E4M3:
        return no_byte_matches(stored, count, 0x7F, 0x7F);
    case TG_F8_E5M2:
        return no_byte_matches(stored, count, 0x7C, 0x7C);
    case TG_F8_E4M3FNUZ:
    case TG_F8_E5M2FNUZ:
        return no_byte_matches(stored, count, 0xFF, 0x80);
    case TG_F8_E8M0:
        return no_byte_matches(stored, count, 0xFF, 0xFF);
    case TG_Q8_K: // starts with an f32 scale
        return no_exponent_is_full((const uint8_t *)stored + 2, count / facts->block_values,
                                   facts->block_bytes, 0x7F80);
    case TG_IQ1_M:
        return iq1_m_all_finite(facts, stored, count);
    case TG_MXFP4:
        return mxfp4_all_finite(facts, stored, count);
    default:
        return scales_all_finite(facts, stored, count);
    }
}
