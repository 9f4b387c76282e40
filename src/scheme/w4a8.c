// ConvRot W3A8, W4A8, W5A8 and W6A8. A code selects a level. The level times its group's scale is
// rounded to an int8, and that times its row's scale is the rotated weight:
//
//     clamp(round(level * s_rel), -127, 127) * s_channel + correction
//
// The runtime multiplies in int8, so the rounding is part of the format.
#include "scheme/packed.h"

#include <math.h>

enum {
    DEFAULT_GROUP = 16
};

typedef struct {
    const tg_raw_tensor *group_scales, *row_scales;
    const tg_raw_tensor *correction; // may be NULL
    uint64_t group;
    unsigned bits;
    float levels[64];
} sidecars;

static sidecars *join_scales(tg_layer *layer, unsigned bits, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    sidecars *joined = TG_NEW(layer->arena, sidecars, 1, err);
    if (!joined || !tg_layer_unpack(layer, bits, err) ||
        !tg_tensor_set_rotation(tensor, layer->config.rotation_group, err))
        return NULL;
    tensor->scheme_state = joined;
    tensor->code_type = TG_I8;
    joined->bits = bits;
    for (int code = 0; code < 1 << bits; code++)
        joined->levels[code] = (float)(code - (1 << (bits - 1)));
    joined->group = tg_layer_group_size(layer, DEFAULT_GROUP, err);
    if (!joined->group)
        return NULL;
    joined->group_scales =
        tg_layer_require_groups(layer, "weight_s_rel", joined->group, TG_BY_ROW, TG_F8_E4M3, err);
    if (!joined->group_scales)
        return NULL;
    joined->row_scales =
        tg_layer_require_groups(layer, "weight_s_channel", tg_shape_row_length(&tensor->shape),
                                TG_BY_ROW, TG_TYPE_NONE, err);
    return joined->row_scales ? joined : NULL;
}

static bool join_codebook(tg_layer *layer, sidecars *joined, tg_error *err) {
    size_t count = (size_t)1 << joined->bits;
    const tg_raw_tensor *codebook = tg_layer_require_floats(layer, "weight_codebook", count, err);
    return codebook &&
           tg_read_floats(layer->decoder, codebook, codebook->type, 0, count, joined->levels, err);
}

static bool join_3_bits(tg_layer *layer, tg_error *err) {
    layer->tensor->format = "w3a8-convrot";
    sidecars *joined = join_scales(layer, 3, err);
    return joined && join_codebook(layer, joined, err);
}

static bool join_4_bits(tg_layer *layer, tg_error *err) {
    layer->tensor->format = "w4a8-convrot";
    sidecars *joined = join_scales(layer, 4, err);
    if (!joined || (tg_layer_find(layer, "weight_codebook") && !join_codebook(layer, joined, err)))
        return false;
    if (!tg_layer_find(layer, "weight_correction"))
        return true;
    layer->tensor->code_type = TG_TYPE_NONE;
    joined->correction = tg_layer_require_groups(layer, "weight_correction", joined->group,
                                                 TG_TRANSPOSED, TG_TYPE_NONE, err);
    return joined->correction != NULL;
}

static bool join_5_bits(tg_layer *layer, tg_error *err) {
    layer->tensor->format = "w5a8-convrot";
    return join_scales(layer, 5, err) != NULL;
}

static bool join_6_bits(tg_layer *layer, tg_error *err) {
    layer->tensor->format = "w6a8-convrot";
    return join_scales(layer, 6, err) != NULL;
}

static float round_to_int8(float value) {
    // Adding 1.5 * 2^23 leaves no bits for a fraction, which rounds it half to even.
    const float shifter = 0x1.8p23F;
    float clamped = value < -127 ? -127 : value;
    clamped = clamped > 127 ? 127 : clamped;
    // `value * 0` is NaN for an infinity, which the clamp must not hide, and otherwise 0.
    return clamped + shifter - shifter + value * 0;
}

static bool scale_levels(const tg_span *span, float *values, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    uint64_t row_length = tg_shape_row_length(&span->tensor->shape);
    if (!tg_read_groups(span, joined->group_scales, joined->group, TG_BY_ROW, TG_F8_E4M3, err))
        return false;
    tg_scale_groups(span, joined->group, values);
    for (size_t i = 0; i < span->count; i++)
        values[i] = round_to_int8(values[i]);
    if (!tg_read_groups(span, joined->row_scales, row_length, TG_BY_ROW, TG_TYPE_NONE, err))
        return false;
    tg_scale_groups(span, row_length, values);
    if (!joined->correction)
        return true;
    if (!tg_read_groups(span, joined->correction, joined->group, TG_TRANSPOSED, TG_TYPE_NONE, err))
        return false;
    tg_offset_groups(span, joined->group, values);
    return true;
}

static bool decode_4_bits(const tg_span *span, float *values, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    return tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, joined->levels, values, err) &&
           scale_levels(span, values, err);
}

// Views the bytes that hold `count` fields of `width` bits from `column`, in a plane that starts at
// byte `plane`.
static const uint8_t *view_fields(tg_window *window, uint64_t plane, unsigned width,
                                  uint64_t column, size_t count, tg_error *err) {
    return tg_window_view(window, plane + column * width / 8,
                          plane + ((column + count) * width + 7) / 8, err);
}

static unsigned field_at(const uint8_t *bytes, size_t bit, unsigned width) {
    return bytes[bit / 8] >> bit % 8 & ((1U << width) - 1);
}

// A row is two planes: the low bits of all its codes, then their top bits, each with the lowest
// column in the lowest bits of a byte. The widths are 2 + 1, 4 + 1 or 4 + 2.
static bool decode_planes(const tg_span *span, float *values, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    unsigned low_width = joined->bits == 3 ? 2 : 4;
    unsigned top_width = joined->bits - low_width;
    uint64_t row_length = tg_shape_row_length(&span->tensor->shape);
    uint64_t row_bytes = row_length * joined->bits / 8;
    uint64_t first_row = span->first / row_length;
    uint64_t read_ahead_end = (first_row + tg_groups_touched(span, row_length)) * row_bytes;
    tg_window low_plane = {
        .raw = span->tensor->raw, .buffer = span->decoder->codes, .read_ahead_end = read_ahead_end};
    tg_window top_plane = {.raw = span->tensor->raw,
                           .buffer = span->decoder->staging,
                           .read_ahead_end = read_ahead_end};
    for (tg_segment row = {0}; tg_next_segment(span, row_length, &row);) {
        uint64_t column = (span->first + row.offset) % row_length;
        uint64_t low_start = (first_row + row.index) * row_bytes;
        uint64_t top_start = low_start + row_length * low_width / 8;
        const uint8_t *low = view_fields(&low_plane, low_start, low_width, column, row.count, err);
        const uint8_t *top =
            low ? view_fields(&top_plane, top_start, top_width, column, row.count, err) : NULL;
        if (!top)
            return false;
        size_t low_bit = column * low_width % 8;
        size_t top_bit = column * top_width % 8;
        for (size_t k = 0; k < row.count; k++) {
            unsigned code = field_at(low, low_bit + k * low_width, low_width) |
                            field_at(top, top_bit + k * top_width, top_width) << low_width;
            values[row.offset + k] = joined->levels[code];
        }
    }
    return scale_levels(span, values, err);
}

static bool shared_scale(const tg_span *span, float *scale, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    return tg_shared_row_scale(span, joined->row_scales, scale, err);
}

const tg_scheme tg_w3a8_scheme = {
    .join = join_3_bits, .decode = decode_planes, .shared_scale = shared_scale};
const tg_scheme tg_w4a8_scheme = {
    .join = join_4_bits, .decode = decode_4_bits, .shared_scale = shared_scale};
const tg_scheme tg_w5a8_scheme = {
    .join = join_5_bits, .decode = decode_planes, .shared_scale = shared_scale};
const tg_scheme tg_w6a8_scheme = {
    .join = join_6_bits, .decode = decode_planes, .shared_scale = shared_scale};
