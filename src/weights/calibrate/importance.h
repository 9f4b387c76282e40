// The one provider of column weights to the encoders, wherever the plan says that they come from.
#ifndef TG_WEIGHTS_CALIBRATE_IMPORTANCE_H
#define TG_WEIGHTS_CALIBRATE_IMPORTANCE_H

#include "policy/plan/plan.h"
#include "weights/pool/pool.h"

// For the plans of one outline. Zeroed, it has only what files hold.
typedef struct {
    const tg_outline *outline;
    const float **estimates; // by tensor
} tg_importances;

// Computes what the plan needs and the provider does not have yet.
bool tg_importances_prepare(tg_arena *arena, tg_importances *provider, const tg_plan *plan,
                            const tg_pool *pool, tg_error *err);

// Gives each of `count` values from `first` its column's weight, or sets `*weights` to NULL if the
// entry has none. `provider` may be NULL.
bool tg_importances_fill(const tg_importances *provider, const tg_entry *entry, uint64_t first,
                         size_t count, float **weights, tg_error *err);

#endif
