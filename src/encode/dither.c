#include "encode/dither.h"

#include "base/bytes.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    GROUP = 32
};

bool tg_values_unmerged(tg_arena *arena, const tg_values *values, tg_values *unmerged,
                        tg_error *err) {
    tg_piece *pieces = TG_NEW(arena, tg_piece, values->piece_count, err);
    for (size_t i = 0; pieces && i < values->piece_count; i++) {
        pieces[i] = values->pieces[i];
        if (pieces[i].tensor->unmerged)
            pieces[i].tensor = pieces[i].tensor->unmerged;
    }
    *unmerged = *values;
    unmerged->pieces = pieces;
    return pieces != NULL;
}

// From 0 to below 1, by SplitMix64's finalizer.
static float chance_at(uint64_t position) {
    uint64_t bits = position * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return (float)(bits >> 40) * 0x1p-24F;
}

// The distance from a value of a float type to its neighbour in the direction of `change`.
static float float_step(tg_type type, float value, float change) {
    // fp8's scale shifts its grid, so that only the mean distance is known.
    if (type == TG_F8_E4M3)
        return fabsf(value) / 11;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= 0x7FFFFFFF;
    bits -= bits > 0 && (value < 0) != (change < 0); // below a power of two the steps are halved
    bits &= 0x7F800000;
    float power;
    memcpy(&power, &bits, sizeof power);
    return type == TG_BF16 ? power * 0x1p-7F : fmaxf(power * 0x1p-10F, 0x1p-24F);
}

// The distance between the codes of values that share a scale. An estimate serves, since anything
// from a half to one and a half steps rounds to one.
static float code_step(tg_type type, const float *values, size_t count) {
    float lowest = 0, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = values[i] < lowest ? values[i] : lowest;
        highest = values[i] > highest ? values[i] : highest;
    }
    float levels = (float)(1U << (unsigned)tg_min((uint64_t)tg_type_bits(type), 8));
    // Q4_1 and Q5_1 spend a whole bit for each value on their scale and offset.
    if (type == TG_Q4_1 || type == TG_Q5_1)
        levels /= 2;
    bool has_offset =
        type == TG_Q4_1 || type == TG_Q5_1 || type == TG_Q2_K || type == TG_Q4_K || type == TG_Q5_K;
    return has_offset ? (highest - lowest) / (levels - 1) : 2 * fmaxf(highest, -lowest) / levels;
}

static void dither(const tg_entry *entry, uint64_t first, size_t count, const float *base,
                   float *values) {
    bool is_float = tg_type_of(entry->type)->kind == TG_KIND_FLOAT;
    uint64_t group = entry->type == TG_I8 ? entry->scale_span : GROUP;
    uint64_t seed = tg_hash(TG_HASH_START, entry->tensor->name, strlen(entry->tensor->name));
    for (size_t at = 0, length; at < count; at += length) {
        length = (size_t)tg_min(count - at, group - (first + at) % group);
        float shared = is_float ? 0 : code_step(entry->type, base + at, length);
        for (size_t i = at; i < at + length; i++) {
            float change = values[i] - base[i];
            float step = is_float ? float_step(entry->type, base[i], change) : shared;
            if (!(fabsf(change) < step))
                continue;
            bool moves = chance_at(seed + first + i) * step < fabsf(change);
            values[i] = base[i] + (moves ? copysignf(step, change) : 0);
        }
    }
}

bool tg_dither(tg_decoder *decoder, const tg_kernels *kernels, const tg_entry *entry,
               uint64_t first, size_t count, float *values, float *base, tg_error *err) {
    uint32_t rotation = entry->rotation;
    tg_arena scratch = {0};
    tg_values unmerged;
    bool ok = tg_values_unmerged(&scratch, &entry->tensor->values, &unmerged, err) &&
              tg_values_read(decoder, &unmerged, first, count, false, base, err);
    tg_arena_free(&scratch);
    if (!ok)
        return false;
    // The grid is in the basis of the codes, and the rotation is its own inverse.
    if (rotation > 0) {
        kernels->rotate(base, count, rotation);
        kernels->rotate(values, count, rotation);
    }
    dither(entry, first, count, base, values);
    if (rotation > 0)
        kernels->rotate(values, count, rotation);
    return true;
}
