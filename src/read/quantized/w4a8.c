// ConvRot W3A8, W4A8, W5A8 and W6A8. A code selects a level. The level times its group's scale is
// rounded to an int8, and that times its row's scale is the rotated weight:
//
//     clamp(round(level * s_rel), -127, 127) * s_channel + correction
//
// The runtime multiplies in int8, so the rounding is part of the format. Without a codebook, the
// levels are consecutive integers around 0.
#include "read/quantized/packed.h"

enum {
    DEFAULT_GROUP = 16
};

static const tg_group_sidecar group_scales = {"weight_s_rel", TG_GROUP_SCALES, TG_BY_ROW,
                                              TG_F8_E4M3};
static const tg_group_sidecar row_scales = {"weight_s_channel", TG_OUTER_SCALES, TG_BY_ROW,
                                            TG_TYPE_NONE};
static const tg_group_sidecar correction = {"weight_correction", TG_GROUP_OFFSETS, TG_TRANSPOSED,
                                            TG_TYPE_NONE};

typedef struct {
    tg_group_values group_scales, row_scales;
    tg_group_values correction; // its size is 0 if there is none
    unsigned bits;
} sidecars;

static bool join_scales(tg_layer *layer, sidecars *joined, tg_error *err) {
    uint64_t group = tg_layer_group_size(layer, DEFAULT_GROUP, err);
    return group &&
           tg_layer_require_groups(layer, group_scales, group, &joined->group_scales, err) &&
           tg_layer_require_groups(layer, row_scales, tg_shape_row_length(&layer->tensor->shape),
                                   &joined->row_scales, err);
}

static bool join_codebook(tg_layer *layer, unsigned bits, tg_error *err) {
    size_t count = (size_t)1 << bits;
    const tg_raw_tensor *codebook = tg_layer_require_floats(layer, "weight_codebook", count, err);
    float *levels = codebook ? TG_NEW(layer->arena, float, count, err) : NULL;
    layer->tensor->codebook = levels;
    return levels &&
           tg_read_floats(layer->decoder, codebook, codebook->type, 0, count, levels, err);
}

static bool is_usual(const tg_tensor *tensor, const sidecars *joined) {
    const tg_raw_tensor *codebook = tg_tensor_sidecar(tensor, "weight_codebook");
    if (joined->bits <= 4 && !(codebook && codebook->type == TG_F32))
        return false;
    return joined->group_scales.size == DEFAULT_GROUP &&
           joined->group_scales.sidecar.type == TG_F8_E4M3 &&
           joined->row_scales.sidecar.type == TG_F32;
}

static bool join(tg_layer *layer, tg_type type, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    unsigned bits = (unsigned)tg_type_bits(type);
    sidecars *joined = TG_NEW(layer->arena, sidecars, 1, err);
    tensor->format = tg_type_of(type)->lower_case_name;
    tensor->scheme_state = joined;
    if (!joined || !tg_layer_unpack(layer, bits, err) ||
        !tg_tensor_set_rotation(tensor, layer->config.rotation_group, err) ||
        !join_scales(layer, joined, err))
        return false;
    joined->bits = bits;
    bool has_codebook = bits == 3 || (bits == 4 && tg_layer_find(layer, "weight_codebook"));
    if (has_codebook && !join_codebook(layer, bits, err))
        return false;
    if (bits == 4 && tg_layer_find(layer, correction.suffix))
        return tg_layer_require_groups(layer, correction, joined->group_scales.size,
                                       &joined->correction, err);
    tensor->code_type = TG_I8;
    tensor->layer_type = is_usual(tensor, joined) ? type : TG_TYPE_NONE;
    return true;
}

static bool join_3_bits(tg_layer *layer, tg_error *err) {
    return join(layer, TG_W3A8, err);
}

static bool join_4_bits(tg_layer *layer, tg_error *err) {
    return join(layer, TG_W4A8, err);
}

static bool join_5_bits(tg_layer *layer, tg_error *err) {
    return join(layer, TG_W5A8, err);
}

static bool join_6_bits(tg_layer *layer, tg_error *err) {
    return join(layer, TG_W6A8, err);
}

static bool scale_levels(const tg_span *span, float *values, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    return tg_apply_groups(span, TG_GROUP_MULTIPLY_TO_INT8, &joined->group_scales, values, err) &&
           tg_apply_groups(span, TG_GROUP_MULTIPLY, &joined->row_scales, values, err) &&
           (joined->correction.size == 0 ||
            tg_apply_groups(span, TG_GROUP_ADD, &joined->correction, values, err));
}

static bool decode_4_bits(const tg_span *span, float *values, tg_error *err) {
    return tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, span->tensor->codebook, values, err) &&
           scale_levels(span, values, err);
}

// Views the bytes that hold `count` fields of `width` bits from `column`, in a plane that starts at
// byte `plane`.
static const uint8_t *view_fields(tg_window *window, uint64_t plane, unsigned width,
                                  uint64_t column, size_t count, tg_error *err) {
    return tg_window_view(window, plane + column * width / 8,
                          plane + ((column + count) * width + 7) / 8, err);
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
        tg_packed_codes packed = {{low, column, low_width, false},
                                  {top, column, top_width, false},
                                  span->tensor->codebook};
        span->decoder->kernels->decode_packed(&packed, values + row.offset, row.count);
    }
    return scale_levels(span, values, err);
}

static bool shared_scale(const tg_span *span, float *scale, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    return tg_shared_row_scale(span, &joined->row_scales, scale, err);
}

const tg_scheme tg_w3a8_scheme = {
    .join = join_3_bits, .decode = decode_planes, .shared_scale = shared_scale};
const tg_scheme tg_w4a8_scheme = {
    .join = join_4_bits, .decode = decode_4_bits, .shared_scale = shared_scale};
const tg_scheme tg_w5a8_scheme = {
    .join = join_5_bits, .decode = decode_planes, .shared_scale = shared_scale};
const tg_scheme tg_w6a8_scheme = {
    .join = join_6_bits, .decode = decode_planes, .shared_scale = shared_scale};
