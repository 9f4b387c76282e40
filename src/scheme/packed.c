#include "scheme/packed.h"

#include <assert.h>
#include <inttypes.h>

const float tg_e2m1_levels[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                  -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
const float tg_offset_binary_levels[16] = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};

bool tg_layer_unpack(tg_layer *layer, unsigned bits, tg_error *err) {
    const tg_raw_tensor *weight = layer->tensor->raw;
    tg_shape *shape = &layer->tensor->shape;
    uint64_t row_bits = tg_shape_row_length(shape) * 8;
    bool bytes = weight->type == TG_U8 || weight->type == (bits == 8 ? TG_F8_E4M3 : TG_I8);
    bool fits = bytes && (shape->rank == 2 || shape->rank == 3) && tg_shape_count(shape) > 0 &&
                row_bits % bits == 0;
    if (fits)
        shape->extents[shape->rank - 1] = row_bits / bits;
    return (fits && tg_shape_within_limit(shape)) ||
           tg_layer_fail(
               layer, err, TG_ERROR_MALFORMED,
               "it is declared as '%s', but %s %s is not a matrix of %u-bit codes; quantize "
               "the model again, or use another release of it",
               layer->config.format, tg_type_name(weight->type),
               tg_format_shape(&weight->shape).text, bits);
}

uint64_t tg_layer_group_size(const tg_layer *layer, uint64_t default_size, tg_error *err) {
    uint64_t group = layer->config.group_size ? layer->config.group_size : default_size;
    uint64_t row_length = tg_shape_row_length(&layer->tensor->shape);
    if (row_length % group == 0)
        return group;
    (void)tg_layer_fail(layer, err, TG_ERROR_MALFORMED,
                        "its group size %" PRIu64 " does not divide its rows of %" PRIu64
                        "; quantize the model again",
                        group, row_length);
    return 0;
}

static uint64_t matrix_rows(const tg_tensor *tensor) {
    return tensor->shape.extents[tensor->shape.rank - 2];
}

static tg_type value_type(const tg_raw_tensor *sidecar, tg_type byte_type) {
    return sidecar->type == TG_U8 ? byte_type : sidecar->type;
}

const tg_raw_tensor *tg_layer_require_groups(tg_layer *layer, const char *suffix, uint64_t group,
                                             tg_group_layout layout, tg_type byte_type,
                                             tg_error *err) {
    const tg_shape *shape = &layer->tensor->shape;
    const tg_raw_tensor *sidecar =
        tg_layer_require(layer, suffix, tg_shape_count(shape) / group, err);
    if (!sidecar)
        return NULL;
    uint64_t groups = tg_shape_row_length(shape) / group;
    uint64_t expected = layout == TG_BY_ROW ? groups : matrix_rows(layer->tensor);
    bool fits = tg_type_of(value_type(sidecar, byte_type))->kind == TG_KIND_FLOAT &&
                (groups == 1 || tg_shape_row_length(&sidecar->shape) == expected);
    return fits || tg_layer_fail_mismatch(layer, sidecar, err) ? sidecar : NULL;
}

// Takes one read for each column of groups, in each matrix that the span touches.
static bool read_transposed(const tg_span *span, const tg_raw_tensor *sidecar, tg_type type,
                            uint64_t group, tg_error *err) {
    float *factors = span->decoder->factors;
    float *column = factors + TG_MAX_SPAN;
    uint64_t rows = matrix_rows(span->tensor);
    uint64_t across = tg_shape_row_length(&span->tensor->shape) / group;
    uint64_t first = span->first / group;
    uint64_t end = first + tg_groups_touched(span, group);
    for (uint64_t start = first, stop; start < end; start = stop) {
        uint64_t matrix = start - start % (rows * across);
        stop = tg_min(end, matrix + rows * across);
        for (uint64_t top = start; top < tg_min(stop, start + across); top++) {
            size_t count = (size_t)((stop - top - 1) / across + 1);
            uint64_t stored = matrix + top % across * rows + (top - matrix) / across;
            if (!tg_read_floats(span->decoder, sidecar, type, stored, count, column, err))
                return false;
            for (size_t i = 0; i < count; i++)
                factors[top - first + i * across] = column[i];
        }
    }
    return true;
}

bool tg_read_groups(const tg_span *span, const tg_raw_tensor *sidecar, uint64_t group,
                    tg_group_layout layout, tg_type byte_type, tg_error *err) {
    tg_type type = value_type(sidecar, byte_type);
    if (layout == TG_TRANSPOSED)
        return read_transposed(span, sidecar, type, group, err);
    return tg_read_floats(span->decoder, sidecar, type, span->first / group,
                          tg_groups_touched(span, group), span->decoder->factors, err);
}

bool tg_shared_row_scale(const tg_span *span, const tg_raw_tensor *sidecar, float *scale,
                         tg_error *err) {
    uint64_t row_length = tg_shape_row_length(&span->tensor->shape);
    *scale = 0;
    return tg_groups_touched(span, row_length) > 1 ||
           tg_read_floats(span->decoder, sidecar, sidecar->type, span->first / row_length, 1, scale,
                          err);
}

void tg_scale_groups(const tg_span *span, uint64_t group, float *values) {
    for (tg_segment part = {0}; tg_next_segment(span, group, &part);)
        span->decoder->kernels->scale(values + part.offset, part.count,
                                      span->decoder->factors[part.index]);
}

void tg_offset_groups(const tg_span *span, uint64_t group, float *values) {
    for (tg_segment part = {0}; tg_next_segment(span, group, &part);) {
        float offset = span->decoder->factors[part.index];
        for (size_t i = part.offset; i < part.offset + part.count; i++)
            values[i] += offset;
    }
}

void tg_unpack_nibbles(const uint8_t *bytes, uint64_t first, size_t count, tg_nibble_order order,
                       const float levels[16], float *values) {
    unsigned even_shift = order == TG_HIGH_NIBBLE_FIRST ? 4 : 0;
    unsigned odd_shift = 4 - even_shift;
    size_t i = 0;
    if (first % 2 == 1)
        values[i++] = levels[*bytes++ >> odd_shift & 15];
    for (; i + 1 < count; i += 2) {
        unsigned byte = *bytes++;
        values[i] = levels[byte >> even_shift & 15];
        values[i + 1] = levels[byte >> odd_shift & 15];
    }
    if (i < count)
        values[i] = levels[*bytes >> even_shift & 15];
}

bool tg_read_nibbles(const tg_span *span, tg_nibble_order order, const float levels[16],
                     float *values, tg_error *err) {
    if (!tg_raw_read(span->tensor->raw, span->first / 2, span->decoder->codes,
                     tg_groups_touched(span, 2), err))
        return false;
    tg_unpack_nibbles(span->decoder->codes, span->first, span->count, order, levels, values);
    return true;
}

const uint8_t *tg_window_view(tg_window *window, uint64_t start, uint64_t end, tg_error *err) {
    assert(start < end && end - start <= TG_SCRATCH_BYTES);
    if (start < window->start || end > window->end) {
        window->start = start;
        window->end = tg_max(end, tg_min(window->read_ahead_end, start + TG_SCRATCH_BYTES));
        if (!tg_raw_read(window->raw, start, window->buffer, (size_t)(window->end - start), err))
            return NULL;
    }
    return window->buffer + (start - window->start);
}
