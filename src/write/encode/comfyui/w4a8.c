// ConvRot W3A8 to W6A8, which read/quantized/w4a8.c describes.
#include "write/encode/comfyui/layer.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    WEIGHT,
    GROUP_SCALES,
    ROW_SCALES,
    CODEBOOK
};

static size_t list(tg_type type, uint64_t rows, uint64_t columns, tg_stored_tensor *outputs) {
    unsigned bits = (unsigned)tg_type_bits(type);
    outputs[WEIGHT] = (tg_stored_tensor){NULL, {2, {rows, columns * bits / 8}}, TG_I8};
    outputs[GROUP_SCALES] =
        (tg_stored_tensor){"weight_s_rel", {2, {rows, columns / TG_LEVEL_GROUP}}, TG_F8_E4M3};
    outputs[ROW_SCALES] = (tg_stored_tensor){"weight_s_channel", {1, {rows}}, TG_F32};
    outputs[CODEBOOK] = (tg_stored_tensor){"weight_codebook", {1, {1U << bits}}, TG_F32};
    return bits <= 4 ? CODEBOOK + 1 : CODEBOOK;
}

static bool encode(const tg_layer_rows *r, tg_error *err) {
    unsigned bits = (unsigned)tg_type_bits(r->chunk->entry->format);
    float *row_scales = (float *)r->outputs[ROW_SCALES] + r->first_row;
    for (size_t row = 0; row < r->rows; row++) {
        float *values = r->values + row * r->columns;
        row_scales[row] = fmaxf(r->kernels->scan(values, r->columns).peak / 127, FLT_MIN);
        r->kernels->scale(values, r->columns, 1 / row_scales[row]);
    }
    tg_rounded rounded;
    if (!tg_chunk_round(r->chunk, r->format->levels, &rounded, err))
        return false;
    size_t groups = r->columns / TG_LEVEL_GROUP, row_bytes = r->columns * bits / 8;
    for (size_t row = 0; row < r->rows; row++)
        r->kernels->pack_codes(rounded.codes + row * r->columns, r->columns, bits, false,
                               (uint8_t *)r->outputs[WEIGHT] + row * row_bytes);
    memcpy((uint8_t *)r->outputs[GROUP_SCALES] + r->first_row * groups, rounded.scales,
           r->rows * groups);
    if (bits <= 4 && r->first_row == 0)
        memcpy(r->outputs[CODEBOOK], r->format->levels->codebook, sizeof(float) << bits);
    return true;
}

// The codebooks are comfy-kitchen's, which its CUDA kernels have built in. Like it, 5 and 6 bits
// leave their lowest code unused.
// clang-format off
static const tg_levels three_bits = {
    .kind = TG_CODEBOOK_LEVELS, .lowest = -0.923975F, .highest = 0.923975F,
    .zero_code = 3.5F, .slope = 4.73F, .bend = 1.02F,
    .codebook = {-0.923975F, -0.594572F, -0.336347F, -0.109145F,
                  0.109145F,  0.336347F,  0.594572F,  0.923975F},
    .scales = {{-2, 3}, {-3, 6}, {-4, 12}},
};
static const tg_levels four_bits = {
    .kind = TG_CODEBOOK_LEVELS, .lowest = -0.980602F, .highest = 0.980671F,
    .zero_code = 7.49F, .slope = 10.08F, .bend = 2.43F,
    .codebook = {-0.980602F, -0.794529F, -0.638165F, -0.500986F,
                 -0.377321F, -0.263187F, -0.155210F, -0.050720F,
                  0.052541F,  0.156985F,  0.265284F,  0.379533F,
                  0.502636F,  0.638953F,  0.794876F,  0.980671F},
    .scales = {{-1, 3}, {-1, 6}, {-3, 12}},
};
static const tg_levels five_bits = {
    .kind = TG_INTEGER_LEVELS, .lowest = -15, .highest = 15, .zero_code = 16,
    .scales = {{0, 3}, {-1, 6}, {-2, 12}},
};
static const tg_levels six_bits = {
    .kind = TG_INTEGER_LEVELS, .lowest = -31, .highest = 31, .zero_code = 32,
    .scales = {{0, 3}, {-1, 6}, {-2, 12}},
};
// clang-format on

#define FORMAT(name, levels)                                                                       \
    { name, ", \"group_size\": 16", &(levels), false, list, encode, NULL }

const tg_layer_format tg_w3a8_format = FORMAT("w3a8_int8", three_bits);
const tg_layer_format tg_w4a8_format = FORMAT("asym_w4a8_int8", four_bits);
const tg_layer_format tg_w5a8_format = FORMAT("w5a8_int8", five_bits);
const tg_layer_format tg_w6a8_format = FORMAT("w6a8_int8", six_bits);
