// The state that some encoders keep for a tensor, and the passes that fill it before any of the
// tensor is encoded, such as to find its largest value. Both are made for a few tensors at a time,
// just before those are written, so that they take little memory and the source is read from disk
// once and then from the system's cache.
#ifndef TG_WRITE_RUN_ENCODER_STATES_H
#define TG_WRITE_RUN_ENCODER_STATES_H

#include "weights/pool/pool.h"
#include "write/run/target.h"

typedef struct {
    tg_target *const *targets; // planned, and with one outline
    size_t target_count;
    const tg_workload *workloads; // by tensor
    const tg_pool *pool;
    tg_workspace **workspaces; // by worker
    // By target and tensor: the encoder's state, or NULL if it has none.
    void **states[TG_MAX_TARGETS];
} tg_encoder_states;

// Fills the states of the tensors from `first`, in `arena`, and sets `*end` to the first tensor
// that is left for a later call. Targets that have no file need none.
bool tg_encoder_states_fill(tg_arena *arena, const tg_encoder_states *s, size_t first, size_t *end,
                            tg_error *err);

#endif
