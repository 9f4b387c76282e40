// What the formats of fewer than 8 bits share: codes packed into bytes, and scales for groups.
#ifndef TG_READ_QUANTIZED_PACKED_H
#define TG_READ_QUANTIZED_PACKED_H

#include "base/bytes.h"
#include "read/quantized/scheme.h"
#include "read/quantized/sidecar_cache.h"

// Checks that the weight is a matrix of bytes, or a stack of them, and gives the tensor the shape
// that it has as codes of `bits` bits.
bool tg_layer_unpack(tg_layer *layer, unsigned bits, tg_error *err);

// The layer's group size, or `default_size` if its config gives none. Fails and returns 0 if that
// does not divide the row length.
uint64_t tg_layer_group_size(const tg_layer *layer, uint64_t default_size, tg_error *err);

typedef enum {
    TG_BY_ROW,    // [N, K / group]
    TG_TRANSPOSED // [K / group, N]
} tg_group_layout;

// A sidecar with a value for each group of `size` values.
typedef struct {
    tg_sidecar sidecar;
    uint64_t size;
} tg_group_values;

// What a format says about such a sidecar.
typedef struct {
    const char *suffix;
    tg_sidecar_role role;
    tg_group_layout layout;
    tg_type byte_type; // what the bytes of a U8 sidecar are; with TG_TYPE_NONE, U8 is refused
} tg_group_sidecar;

// Claims it.
bool tg_layer_require_groups(tg_layer *layer, tg_group_sidecar wanted, uint64_t size,
                             tg_group_values *groups, tg_error *err);

// A sidecar of floats in row order, which has been claimed.
static inline tg_group_values tg_groups_in_order(const tg_raw_tensor *raw, tg_sidecar_role role,
                                                 uint64_t size) {
    return (tg_group_values){{.raw = raw, .type = raw->type, .role = role}, size};
}

// The part of a span that falls in one group of values. Start with a zeroed one, and call
// tg_next_segment until it returns false.
typedef struct {
    size_t index; // among the groups that the span touches
    size_t offset, count;
} tg_segment;

static inline bool tg_next_segment(const tg_span *span, uint64_t group, tg_segment *segment) {
    bool starting = segment->count == 0;
    segment->index += !starting;
    segment->offset += segment->count;
    segment->count = (size_t)tg_min(starting ? group - span->first % group : group,
                                    span->count - segment->offset);
    return segment->count > 0;
}

static inline size_t tg_groups_touched(const tg_span *span, uint64_t group) {
    return (size_t)((span->first + span->count - 1) / group - span->first / group + 1);
}

// Reads the value for each group that the span touches into `operands`.
bool tg_read_groups(const tg_span *span, const tg_group_values *groups, float *operands,
                    tg_error *err);

// A scheme's `shared_scale`, from a sidecar with a scale for each row.
bool tg_shared_row_scale(const tg_span *span, const tg_group_values *rows, float *scale,
                         tg_error *err);

// Combines each of the span's values with its group's entry in the decoder's `factors`.
void tg_apply_factors(const tg_span *span, tg_group_operation operation, uint64_t size,
                      float *values);
// The same, after reading those entries.
bool tg_apply_groups(const tg_span *span, tg_group_operation operation,
                     const tg_group_values *groups, float *values, tg_error *err);

typedef enum {
    TG_LOW_NIBBLE_FIRST,
    TG_HIGH_NIBBLE_FIRST
} tg_nibble_order;

extern const float tg_e2m1_levels[16];

// Looks up `count` nibbles. `bytes` starts with the byte that holds nibble number `first`. Without
// `levels`, the nibbles stand for -8 to 7.
void tg_unpack_nibbles(const tg_kernels *kernels, const uint8_t *bytes, uint64_t first,
                       size_t count, tg_nibble_order order, const float *levels, float *values);
// The same for a span of a weight that has no padding.
bool tg_read_nibbles(const tg_span *span, tg_nibble_order order, const float *levels, float *values,
                     tg_error *err);

// A view of a tensor's bytes, for a format that visits a span's rows one by one. A view that is not
// in the buffer is read together with the bytes after it, up to `read_ahead_end`, so most views
// need no read.
typedef struct {
    const tg_raw_tensor *raw;
    uint8_t *buffer; // TG_SCRATCH_BYTES
    uint64_t read_ahead_end;
    uint64_t start, end;
} tg_window;

const uint8_t *tg_window_view(tg_window *window, uint64_t start, uint64_t end, tg_error *err);

#endif
