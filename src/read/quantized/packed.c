#include "read/quantized/packed.h"

#include <assert.h>
#include <inttypes.h>

const float tg_e2m1_levels[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                  -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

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

bool tg_layer_require_groups(tg_layer *layer, tg_group_sidecar wanted, uint64_t size,
                             tg_group_values *groups, tg_error *err) {
    const tg_shape *shape = &layer->tensor->shape;
    const tg_raw_tensor *raw =
        tg_layer_require(layer, wanted.suffix, tg_shape_count(shape) / size, err);
    if (!raw)
        return false;
    uint64_t rows = shape->extents[shape->rank - 2], across = tg_shape_row_length(shape) / size;
    bool transposed = wanted.layout == TG_TRANSPOSED;
    tg_type type = raw->type == TG_U8 ? wanted.byte_type : raw->type;
    *groups = (tg_group_values){{raw, type, wanted.role, transposed ? rows : 0, across}, size};
    bool fits = tg_type_of(type)->kind == TG_KIND_FLOAT &&
                (across == 1 || tg_shape_row_length(&raw->shape) == (transposed ? rows : across));
    return fits || tg_layer_fail_mismatch(layer, raw, err);
}

bool tg_read_groups(const tg_span *span, const tg_group_values *groups, float *operands,
                    tg_error *err) {
    return tg_sidecar_read(span->decoder, &groups->sidecar, span->first / groups->size,
                           tg_groups_touched(span, groups->size), operands, err);
}

bool tg_shared_row_scale(const tg_span *span, const tg_group_values *rows, float *scale,
                         tg_error *err) {
    *scale = 0;
    return tg_groups_touched(span, rows->size) > 1 || tg_read_groups(span, rows, scale, err);
}

void tg_apply_factors(const tg_span *span, tg_group_operation operation, uint64_t size,
                      float *values) {
    tg_groups groups = {span->decoder->factors, span->first, size};
    span->decoder->kernels->apply_to_groups(operation, &groups, values, span->count);
}

bool tg_apply_groups(const tg_span *span, tg_group_operation operation,
                     const tg_group_values *groups, float *values, tg_error *err) {
    if (!tg_read_groups(span, groups, span->decoder->factors, err))
        return false;
    tg_apply_factors(span, operation, groups->size, values);
    return true;
}

void tg_unpack_nibbles(const tg_kernels *kernels, const uint8_t *bytes, uint64_t first,
                       size_t count, tg_nibble_order order, const float *levels, float *values) {
    tg_packed_codes packed = {.low = {bytes, first, 4, order == TG_HIGH_NIBBLE_FIRST},
                              .levels = levels};
    kernels->decode_packed(&packed, values, count);
}

bool tg_read_nibbles(const tg_span *span, tg_nibble_order order, const float *levels, float *values,
                     tg_error *err) {
    tg_decoder *decoder = span->decoder;
    if (!tg_raw_read(span->tensor->raw, span->first / 2, decoder->codes, tg_groups_touched(span, 2),
                     err))
        return false;
    tg_unpack_nibbles(decoder->kernels, decoder->codes, span->first, span->count, order, levels,
                      values);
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
