// One thread's buffers, and the two ways of filling them that the encoders share. A chunk is
// decoded only once, however many outputs want it.
#ifndef TG_WRITE_ENCODE_WORKSPACE_H
#define TG_WRITE_ENCODE_WORKSPACE_H

#include "weights/calibrate/importance.h"

typedef enum {
    TG_NON_FINITE_ERROR,
    TG_NON_FINITE_ZERO,
    TG_NON_FINITE_KEEP
} tg_non_finite;

typedef struct {
    tg_effort effort;
    tg_non_finite non_finite;
} tg_encoding;

// What reading showed of some source values. Zeroed, it describes no values.
typedef struct {
    tg_range range; // after --non-finite is applied
    uint64_t non_finite_count, first_non_finite;
} tg_value_stats;

// The result is the same in whatever order they are added.
void tg_value_stats_add(tg_value_stats *sum, const tg_value_stats *more);

typedef struct {
    const tg_kernels *kernels;
    tg_encoding encoding;
    tg_decoder *decoder;
    // Each has room for TG_MAX_SPAN values, `stored` of the widest type. Pages that are never
    // touched cost nothing.
    uint8_t *stored;
    float *values, *importance;
    struct {
        const tg_output_tensor *tensor;
        uint64_t first;
        size_t count;
        bool rotated;
        tg_value_stats stats;
    } decoded; // what `values` holds
} tg_workspace;

tg_workspace *tg_workspace_new(tg_arena *arena, const tg_kernels *kernels, tg_encoding encoding,
                               tg_error *err);

// At most TG_MAX_SPAN consecutive values of an entry, and the workspace that they pass through.
typedef struct {
    tg_workspace *workspace;
    const tg_entry *entry;
    uint64_t first;
    size_t count;
    void *state;                       // NULL, or what the encoder's `new_state` made for the entry
    const tg_importances *importances; // may be NULL
} tg_entry_chunk;

// Decodes the chunk into `values`. `stats` must start zeroed, here and below.
bool tg_chunk_decode(const tg_entry_chunk *chunk, tg_value_stats *stats, tg_error *err);

// Takes the decoded values to the basis of the entry's codes.
void tg_chunk_rotate(const tg_entry_chunk *chunk);

// Writes one piece of source into `stored`, in the entry's type.
typedef bool tg_piece_reader(const tg_entry_chunk *chunk, tg_piece piece, uint8_t *stored,
                             tg_error *err);

// Fills `stored` piece by piece, without passing through f32.
bool tg_chunk_gather(const tg_entry_chunk *chunk, tg_piece_reader *read, tg_value_stats *stats,
                     tg_error *err);

#endif
