// --imatrix auto: estimates the mean square of each layer's inputs from the weights alone.
//
// A few probe vectors, made of rows of the embedding table and noise, pass through the norms and
// the feed-forward layers of each stack of blocks. Those layers write the large, steady channels of
// the residual stream, which decide what matters. Attention is left out.
#ifndef TG_WEIGHTS_CALIBRATE_ESTIMATE_H
#define TG_WEIGHTS_CALIBRATE_ESTIMATE_H

#include "policy/outline/outline.h"
#include "weights/pool/pool.h"

// Returns, for each tensor of the outline, NULL or a finite, non-negative weight for each column.
// It reads no value twice, and the result depends on neither the threads nor the kernel set.
const float **tg_estimate_importance(tg_arena *arena, const tg_outline *outline,
                                     const tg_pool *pool, tg_error *err);

#endif
