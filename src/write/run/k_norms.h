// A check of a language model's weights that both `convert` and `verify` make.
#ifndef TG_WRITE_RUN_K_NORMS_H
#define TG_WRITE_RUN_K_NORMS_H

#include "policy/outline/outline.h"

// Adds a `large-k-norm` warning if the attention keys of a text encoder in the outline are large
// enough to break an 8-bit KV cache. Reads only the K biases and K norm gains.
bool tg_check_k_norms(tg_arena *arena, const tg_outline *outline, const tg_kernels *kernels,
                      tg_notices *notices, tg_error *err);

#endif
