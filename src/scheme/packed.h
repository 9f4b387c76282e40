// What the formats of fewer than 8 bits share: codes packed into bytes, and scales for groups.
#ifndef TG_SCHEME_PACKED_H
#define TG_SCHEME_PACKED_H

#include "base/bytes.h"
#include "scheme/scheme.h"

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

// Claims a sidecar with a value for each group. If the sidecar is U8, its bytes are read as
// `byte_type`; with TG_TYPE_NONE, U8 is refused.
const tg_raw_tensor *tg_layer_require_groups(tg_layer *layer, const char *suffix, uint64_t group,
                                             tg_group_layout layout, tg_type byte_type,
                                             tg_error *err);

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

// Reads the sidecar's value for each group that the span touches into the decoder's `factors`.
bool tg_read_groups(const tg_span *span, const tg_raw_tensor *sidecar, uint64_t group,
                    tg_group_layout layout, tg_type byte_type, tg_error *err);

// A scheme's `shared_scale`, from a sidecar with a scale for each row.
bool tg_shared_row_scale(const tg_span *span, const tg_raw_tensor *sidecar, float *scale,
                         tg_error *err);

// Multiply each group's values by its entry in the decoder's `factors`, or add that entry to them.
void tg_scale_groups(const tg_span *span, uint64_t group, float *values);
void tg_offset_groups(const tg_span *span, uint64_t group, float *values);

typedef enum {
    TG_LOW_NIBBLE_FIRST,
    TG_HIGH_NIBBLE_FIRST
} tg_nibble_order;

extern const float tg_e2m1_levels[16];
extern const float tg_offset_binary_levels[16]; // -8 to 7

// Looks up `count` nibbles. `bytes` starts with the byte that holds nibble number `first`.
void tg_unpack_nibbles(const uint8_t *bytes, uint64_t first, size_t count, tg_nibble_order order,
                       const float levels[16], float *values);
// The same for a span of a weight that has no padding.
bool tg_read_nibbles(const tg_span *span, tg_nibble_order order, const float levels[16],
                     float *values, tg_error *err);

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
