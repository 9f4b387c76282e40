// int8 and fp8 codes that are multiplied by a scale. The scale's shape alone says which values it
// covers, since producers give one format name to several layouts. Every layout is a grid of
// tiles over the weight's rows: one tile, a tile per row, or tiles of some rows by some columns.
#include "scheme/scheme.h"

#include "base/bytes.h"
#include "base/text.h"
#include "container/container.h"

#include <math.h>
#include <string.h>

enum {
    Q8_0_VALUES = 32
};

// The most by which rounding to f16 may change a tensor's scales, as a ratio of norms.
static const double max_rounding_error = 0.001;

typedef struct {
    const tg_raw_tensor *scale;
    tg_type code_type;
    uint64_t row_length;
    uint64_t tile_rows, tile_columns;
} grid;

static uint64_t scales_per_row(const grid *tiles) {
    return tiles->row_length / tiles->tile_columns;
}

// Whether the scale's shape, without trailing 1s, is a prefix of the weight's: [], [N], [N, 1], [E,
// N], [O, 1, 1, 1].
static bool covers_leading_axes(const tg_shape *scale, const tg_shape *weight) {
    unsigned rank = scale->rank;
    while (rank > 0 && scale->extents[rank - 1] == 1)
        rank--;
    for (unsigned i = 0; i < rank; i++)
        if (i >= weight->rank || scale->extents[i] != weight->extents[i])
            return false;
    return true;
}

// Fits [R, C] or [N, C, 1] to a matrix, or with a leading E to a stack of them.
static bool fit_tiles(grid *tiles, const tg_shape *weight) {
    const tg_shape *scale = &tiles->scale->shape;
    unsigned rank = weight->rank;
    if (rank < 2 || rank > 3 || (rank == 3 && scale->extents[0] != weight->extents[0]) ||
        (scale->rank != rank && (scale->rank != rank + 1 || scale->extents[rank] != 1)))
        return false;
    uint64_t down = scale->extents[rank - 2];
    uint64_t across = scale->extents[rank - 1];
    tiles->row_length = weight->extents[rank - 1];
    if (down == 0 || across == 0 || across > TG_MAX_SPAN || weight->extents[rank - 2] % down != 0 ||
        tiles->row_length % across != 0)
        return false;
    tiles->tile_rows = weight->extents[rank - 2] / down;
    tiles->tile_columns = tiles->row_length / across;
    return true;
}

static bool fit_grid(grid *tiles, const tg_shape *weight) {
    if (!covers_leading_axes(&tiles->scale->shape, weight))
        return fit_tiles(tiles, weight);
    // The values that share a scale are contiguous, so they can be treated as one row.
    tiles->row_length = tg_shape_count(weight) / tg_max(tg_shape_count(&tiles->scale->shape), 1);
    tiles->tile_columns = tiles->row_length;
    tiles->tile_rows = 1;
    return true;
}

// Sets the tensor's `repack` from the error of rounding its scales to f16. A NaN or infinite scale
// gives TG_REPACK_COARSE, so that the tensor is decoded and its non-finite values are detected.
static bool classify_repack(tg_layer *layer, const grid *tiles, tg_error *err) {
    const tg_kernels *kernels = layer->decoder->kernels;
    float *exact = layer->decoder->factors;
    float *rounded = exact + TG_MAX_SPAN;
    double norm = 0;
    double error = 0;
    uint64_t total = tg_shape_count(&tiles->scale->shape);
    for (uint64_t first = 0; first < total; first += TG_MAX_SPAN) {
        size_t count = (size_t)tg_min(total - first, TG_MAX_SPAN);
        if (!tg_read_floats(layer->decoder, tiles->scale, tiles->scale->type, first, count, exact,
                            err))
            return false;
        kernels->encode[TG_F16](exact, layer->decoder->codes, count, TG_EFFORT_FAST, NULL);
        kernels->decode[TG_F16](layer->decoder->codes, rounded, count);
        for (size_t i = 0; i < count; i++) {
            double change = (double)rounded[i] - exact[i];
            norm += (double)exact[i] * exact[i];
            error += change * change;
        }
    }
    bool fits = isfinite(error) && sqrt(error) <= max_rounding_error * sqrt(norm);
    layer->tensor->repack = fits ? TG_REPACK_YES : TG_REPACK_COARSE;
    return true;
}

// The dtype decides, except that fp8 may come as plain bytes.
static tg_type find_code_type(const tg_layer *layer) {
    tg_type stored = layer->tensor->raw->type;
    const char *format = layer->config.format;
    if (stored == TG_U8 && format && tg_starts_with(format, "float8_"))
        return tg_starts_with(format, "float8_e5m2") ? TG_F8_E5M2 : TG_F8_E4M3;
    return stored == TG_I8 || tg_type_of(stored)->kind == TG_KIND_FLOAT ? stored : TG_TYPE_NONE;
}

// A float weight needs no scale: its layer was declared, but then cast or left as it was.
static bool join_unscaled(tg_layer *layer, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    tg_type type = tensor->raw->type;
    if (tg_type_is_integer(type) || layer->config.rotated)
        return tg_layer_fail(layer, err, TG_ERROR_MALFORMED,
                             "it is declared as quantized, but its scale '%.*sweight_scale' is "
                             "missing; " TG_DAMAGED,
                             (int)layer->stem_length, tensor->name);
    tensor->scheme = &tg_plain_scheme;
    tensor->plain_type = type;
    const tg_notices *notices = &layer->model->notices;
    bool already_warned =
        notices->count > 0 && strcmp(notices->items[notices->count - 1].code, "missing-scale") == 0;
    return tg_type_bits(type) > 8 || already_warned ||
           tg_notice_add(layer->arena, &layer->model->notices, err, TG_WARNING, "missing-scale",
                         "%s: layers that are declared as scaled fp8 but have no scale, such as "
                         "'%s', are read with a scale of 1",
                         tensor->raw->file->path, tensor->name);
}

static const char *name_format(tg_type code_type, bool rotated) {
    if (code_type == TG_I8)
        return rotated ? "int8-convrot" : "int8";
    if (tg_type_bits(code_type) == 8)
        return rotated ? "fp8-convrot" : "fp8-scaled";
    return rotated ? "float-convrot" : "float-scaled";
}

static bool join(tg_layer *layer, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    const tg_raw_tensor *scale = tg_layer_claim(layer, "weight_scale");
    if (!scale)
        scale = tg_layer_claim(layer, "scale_weight");
    if (!scale)
        return join_unscaled(layer, err);
    grid *tiles = TG_NEW(layer->arena, grid, 1, err);
    if (!tiles || !tg_layer_check_float(layer, scale, err))
        return false;
    *tiles = (grid){.scale = scale, .code_type = find_code_type(layer)};
    if (tiles->code_type == TG_TYPE_NONE)
        return tg_layer_fail(
            layer, err, TG_ERROR_UNSUPPORTED,
            "it is %s with a scale, which is not a known format; " TG_USE_OTHER_RELEASE,
            tg_type_name(tensor->raw->type));
    if (!fit_grid(tiles, &tensor->shape))
        return tg_layer_fail_mismatch(layer, scale, err);
    if (layer->config.rotated && !tg_tensor_set_rotation(tensor, layer->config.rotation_group, err))
        return false;
    tensor->scheme_state = tiles;
    tensor->format = name_format(tiles->code_type, layer->config.rotated);
    bool whole_blocks = tg_shape_row_length(&tensor->shape) % Q8_0_VALUES == 0 &&
                        tiles->tile_columns % Q8_0_VALUES == 0;
    return tiles->code_type != TG_I8 || !whole_blocks || classify_repack(layer, tiles, err);
}

// Iterates over a span in segments that share a scale.
typedef struct {
    const grid *tiles;
    const float *scales; // the rows of scales that the span touches
    uint64_t next, end;  // flat positions
    uint64_t first_scale_row;
    size_t offset, count; // of the current segment within the span
    float scale;
} segment_iterator;

static bool start_segments(segment_iterator *segment, const tg_span *span, tg_error *err) {
    const grid *tiles = span->tensor->scheme_state;
    uint64_t band = tiles->row_length * tiles->tile_rows;
    *segment = (segment_iterator){.tiles = tiles,
                                  .scales = span->decoder->factors,
                                  .next = span->first,
                                  .end = span->first + span->count,
                                  .first_scale_row = span->first / band};
    // At most a scale per value, and a row of them more at each end.
    uint64_t scale_rows = (segment->end - 1) / band - segment->first_scale_row + 1;
    return tg_read_floats(span->decoder, tiles->scale, tiles->scale->type,
                          segment->first_scale_row * scales_per_row(tiles),
                          (size_t)(scale_rows * scales_per_row(tiles)), span->decoder->factors,
                          err);
}

static bool next_segment(segment_iterator *segment) {
    const grid *tiles = segment->tiles;
    if (segment->next == segment->end)
        return false;
    uint64_t scale_row = segment->next / tiles->row_length / tiles->tile_rows;
    uint64_t column = segment->next % tiles->row_length;
    segment->scale =
        segment->scales[(scale_row - segment->first_scale_row) * scales_per_row(tiles) +
                        column / tiles->tile_columns];
    segment->offset += segment->count;
    segment->count = (size_t)tg_min(segment->end - segment->next,
                                    tiles->tile_columns - column % tiles->tile_columns);
    segment->next += segment->count;
    return true;
}

static bool read_codes(const tg_span *span, segment_iterator *segment, tg_error *err) {
    return tg_raw_read(span->tensor->raw, span->first, span->decoder->codes, span->count, err) &&
           start_segments(segment, span, err);
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    tg_decoder *decoder = span->decoder;
    tg_type type = ((const grid *)span->tensor->scheme_state)->code_type;
    segment_iterator segment;
    if (tg_type_bits(type) > 8) {
        if (!tg_read_floats(decoder, span->tensor->raw, type, span->first, span->count, values,
                            err) ||
            !start_segments(&segment, span, err))
            return false;
        while (next_segment(&segment))
            decoder->kernels->scale(values + segment.offset, segment.count, segment.scale);
        return true;
    }
    if (!read_codes(span, &segment, err))
        return false;
    while (next_segment(&segment))
        decoder->kernels->decode_scaled(type, decoder->codes + segment.offset,
                                        values + segment.offset, segment.count, segment.scale);
    return true;
}

static bool decode_unrotated(const tg_span *span, float *values, tg_error *err) {
    const grid *tiles = span->tensor->scheme_state;
    const tg_kernels *kernels = span->decoder->kernels;
    size_t group = span->tensor->rotation;
    if (tiles->code_type != TG_I8 || tiles->tile_columns % group != 0) {
        if (!decode(span, values, err))
            return false;
        kernels->rotate(values, span->count, group);
        return true;
    }
    segment_iterator segment;
    if (!read_codes(span, &segment, err))
        return false;
    while (next_segment(&segment))
        kernels->rotate_int8((const int8_t *)span->decoder->codes + segment.offset,
                             values + segment.offset, segment.count, group, segment.scale);
    return true;
}

static bool repack(const tg_span *span, void *blocks, tg_error *err) {
    segment_iterator segment;
    if (!read_codes(span, &segment, err))
        return false;
    while (next_segment(&segment))
        span->decoder->kernels->repack_q8_0((const int8_t *)span->decoder->codes + segment.offset,
                                            (uint8_t *)blocks +
                                                tg_type_bytes(TG_Q8_0, segment.offset),
                                            segment.count, segment.scale);
    return true;
}

const tg_scheme tg_scaled_scheme = {join, decode, decode_unrotated, repack};
