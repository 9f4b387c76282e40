// MXFP8 and NVFP4, in the layout that NVIDIA's tensor cores use.
//
//            codes                     a scale for every   scale type
//     MXFP8  E4M3                      32                  E8M0
//     NVFP4  E2M1, high nibble first   16                  E4M3, times one F32 for the matrix
//
// Each matrix is padded with zeros to a multiple of the block on both axes. Its scales look like a
// matrix too, but are "swizzled": cut into tiles of 128 rows by 4 scales, each tile 512 bytes with
// row r at byte (r % 32) * 16 + (r / 32) * 4.
#include "read/quantized/packed.h"

#include <inttypes.h>

enum {
    TILE_ROWS = 128,
    TILE_SCALES = 4,
    TILE_BYTES = TILE_ROWS * TILE_SCALES,
};

typedef struct {
    tg_type type;
    unsigned bits, block;
    tg_type scale_type;
} variant;

static const variant mxfp8 = {TG_MXFP8, 8, 32, TG_F8_E8M0};
static const variant nvfp4 = {TG_COMFYUI_NVFP4, 4, 16, TG_F8_E4M3};

typedef struct {
    const variant *kind;
    const tg_raw_tensor *scales;
    const tg_raw_tensor *matrix_scales; // NVFP4 only: one, or one for each matrix of a stack
    uint64_t padded_rows, padded_columns;
} layout;

// A band is the scales of 128 rows: one row of tiles.
static uint64_t band_bytes(const layout *stored) {
    return tg_round_up(stored->padded_columns / stored->kind->block, TILE_SCALES) * TILE_ROWS;
}

static uint64_t bands_per_matrix(const layout *stored) {
    return tg_round_up(stored->padded_rows, TILE_ROWS) / TILE_ROWS;
}

static uint64_t matrix_count(const tg_shape *shape) {
    return shape->rank == 3 ? shape->extents[0] : 1;
}

// Removes the padding from one extent. The true extent comes from the config, or else from the
// length of the layer's vector along that axis (its bias or pre_quant_scale).
static bool crop(tg_layer *layer, uint64_t *extent, uint64_t declared, const char *vector_suffix,
                 unsigned block, tg_error *err) {
    const tg_raw_tensor *vector = tg_layer_find(layer, vector_suffix);
    uint64_t length = declared ? declared : vector ? tg_shape_row_length(&vector->shape) : *extent;
    if (length > *extent || length + block <= *extent)
        return tg_layer_fail(layer, err, TG_ERROR_MALFORMED,
                             "its %s gives an extent of %" PRIu64 ", but %" PRIu64
                             " are stored; quantize the model again",
                             declared ? "orig_shape" : vector_suffix, length, *extent);
    *extent = length;
    return true;
}

static layout *join_blocks(tg_layer *layer, const variant *kind, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    layout *stored = TG_NEW(layer->arena, layout, 1, err);
    layer->config.group_size = kind->block;
    if (!stored || !tg_layer_unpack(layer, kind->bits, err) ||
        !tg_layer_group_size(layer, kind->block, err))
        return NULL;
    uint64_t *extents = &tensor->shape.extents[tensor->shape.rank - 2];
    *stored = (layout){.kind = kind, .padded_rows = extents[0], .padded_columns = extents[1]};
    tensor->format = tg_type_of(kind->type)->lower_case_name;
    tensor->scheme_state = stored;
    stored->scales = tg_layer_require(
        layer, "weight_scale",
        matrix_count(&tensor->shape) * bands_per_matrix(stored) * band_bytes(stored), err);
    bool ok = stored->scales &&
              (stored->scales->type == TG_U8 || stored->scales->type == kind->scale_type ||
               tg_layer_fail_mismatch(layer, stored->scales, err)) &&
              crop(layer, &extents[0], layer->config.rows, "bias", kind->block, err) &&
              crop(layer, &extents[1], layer->config.columns, "pre_quant_scale", kind->block, err);
    if (extents[0] == stored->padded_rows && extents[1] == stored->padded_columns)
        tensor->layer_type = kind->type;
    return ok ? stored : NULL;
}

static bool join_mxfp8(tg_layer *layer, tg_error *err) {
    // hybrid_mxfp8 also has one scale for the whole tensor, for GPUs without block scaling. It is
    // not needed here.
    tg_layer_claim(layer, "weight_scalar");
    return join_blocks(layer, &mxfp8, err) != NULL;
}

static bool join_nvfp4(tg_layer *layer, tg_error *err) {
    layout *stored = join_blocks(layer, &nvfp4, err);
    if (!stored)
        return false;
    const tg_raw_tensor *found = tg_layer_find(layer, "weight_scale_2");
    bool shared = found && tg_shape_count(&found->shape) == 1;
    stored->matrix_scales = tg_layer_require_floats(
        layer, "weight_scale_2", shared ? 1 : matrix_count(&layer->tensor->shape), err);
    if (stored->matrix_scales && stored->matrix_scales->type != TG_F32)
        layer->tensor->layer_type = TG_TYPE_NONE;
    return stored->matrix_scales != NULL;
}

// The state kept while a span is decoded row by row.
typedef struct {
    const tg_span *span;
    const layout *stored;
    tg_window codes;
    float scale_of_byte[256];
} reader;

// Some columns of one row.
typedef struct {
    uint64_t matrix, row, column;
    size_t count;
} row_segment;

static row_segment locate(const tg_shape *shape, uint64_t position, size_t count) {
    uint64_t rows = shape->extents[shape->rank - 2];
    uint64_t columns = tg_shape_row_length(shape);
    return (row_segment){position / columns / rows, position / columns % rows, position % columns,
                         count};
}

// The position of the segment's first code among all that are stored.
static uint64_t padded_position(const layout *stored, row_segment part) {
    return (part.matrix * stored->padded_rows + part.row) * stored->padded_columns + part.column;
}

static uint64_t bytes_of_codes(const layout *stored, uint64_t count) {
    return (count * stored->kind->bits + 7) / 8;
}

static bool decode_codes(reader *in, row_segment part, float *values, tg_error *err) {
    uint64_t position = padded_position(in->stored, part);
    const uint8_t *codes = tg_window_view(&in->codes, position * in->stored->kind->bits / 8,
                                          bytes_of_codes(in->stored, position + part.count), err);
    if (!codes)
        return false;
    if (in->stored->kind == &nvfp4)
        tg_unpack_nibbles(in->span->decoder->kernels, codes, position, part.count,
                          TG_HIGH_NIBBLE_FIRST, tg_e2m1_levels, values);
    else
        in->span->decoder->kernels->decode[TG_F8_E4M3](codes, values, part.count);
    return true;
}

static bool apply_scales(reader *in, row_segment part, float matrix_scale, float *values,
                         tg_error *err) {
    const layout *stored = in->stored;
    tg_decoder *decoder = in->span->decoder;
    unsigned block = stored->kind->block;
    uint64_t band =
        (part.matrix * bands_per_matrix(stored) + part.row / TILE_ROWS) * band_bytes(stored);
    uint64_t first_scale = part.column / block;
    uint64_t last_scale = (part.column + part.count - 1) / block;
    const uint8_t *tiles = tg_sidecar_view(decoder, TG_GROUP_SCALES, stored->scales,
                                           band + first_scale / TILE_SCALES * TILE_BYTES,
                                           band + (last_scale / TILE_SCALES + 1) * TILE_BYTES, err);
    if (!tiles)
        return false;
    const uint8_t *row = tiles + part.row % 32 * 16 + part.row % TILE_ROWS / 32 * TILE_SCALES;
    // Whole tiles are decoded, so the first few scales may be of columns before the segment.
    float *scales = decoder->factors;
    for (size_t tile = 0; tile <= last_scale / TILE_SCALES - first_scale / TILE_SCALES; tile++)
        for (size_t i = 0; i < TILE_SCALES; i++)
            scales[tile * TILE_SCALES + i] =
                matrix_scale * in->scale_of_byte[row[tile * TILE_BYTES + i]];
    tg_groups groups = {scales + first_scale % TILE_SCALES, part.column, block};
    decoder->kernels->apply_to_groups(TG_GROUP_MULTIPLY, &groups, values, part.count);
    return true;
}

static void start_reader(reader *in, const tg_span *span) {
    const layout *stored = span->tensor->scheme_state;
    row_segment last = locate(&span->tensor->shape, span->first + span->count - 1, 1);
    *in = (reader){
        .span = span,
        .stored = stored,
        .codes = {.raw = span->tensor->raw,
                  .buffer = span->decoder->codes,
                  .read_ahead_end = bytes_of_codes(stored, padded_position(stored, last) + 1)},
    };
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    span->decoder->kernels->decode[stored->kind->scale_type](bytes, in->scale_of_byte,
                                                             sizeof bytes);
    // The producer writes a scale byte of 0 for a block of zeros, and reads it as 0, not as 2^-127.
    in->scale_of_byte[0] = 0;
}

static bool read_matrix_scale(const reader *in, uint64_t matrix, float *scale, tg_error *err) {
    const tg_raw_tensor *raw = in->stored->matrix_scales;
    *scale = 1;
    if (!raw)
        return true;
    tg_sidecar scales = {.raw = raw, .type = raw->type, .role = TG_OUTER_SCALES};
    return tg_sidecar_read(in->span->decoder, &scales, tg_shape_count(&raw->shape) > 1 ? matrix : 0,
                           1, scale, err);
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const tg_shape *shape = &span->tensor->shape;
    reader in;
    start_reader(&in, span);
    for (tg_segment row = {0}; tg_next_segment(span, tg_shape_row_length(shape), &row);) {
        row_segment part = locate(shape, span->first + row.offset, row.count);
        float matrix_scale;
        if (!read_matrix_scale(&in, part.matrix, &matrix_scale, err) ||
            !decode_codes(&in, part, values + row.offset, err) ||
            !apply_scales(&in, part, matrix_scale, values + row.offset, err))
            return false;
    }
    return true;
}

static bool shared_scale(const tg_span *span, float *scale, tg_error *err) {
    const reader in = {.span = span, .stored = span->tensor->scheme_state};
    return read_matrix_scale(&in, locate(&span->tensor->shape, span->first, 1).matrix, scale, err);
}

const tg_scheme tg_mxfp8_scheme = {.join = join_mxfp8, .decode = decode};
const tg_scheme tg_nvfp4_scheme = {
    .join = join_nvfp4, .decode = decode, .shared_scale = shared_scale};
