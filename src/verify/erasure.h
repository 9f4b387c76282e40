// A check of a plan that merges adapters into quantized weights. Those already lie on a grid, and
// rounding them onto the same grid again undoes a change that is small beside its steps.
#ifndef TG_VERIFY_ERASURE_H
#define TG_VERIFY_ERASURE_H

#include "encode/workspace.h"
#include "plan/plan.h"

// Encodes samples of a few such tensors, and adds an `adapter-erased` warning if less than half of
// the adapters' change is left in them.
bool tg_check_erasure(tg_arena *arena, const tg_plan *plan, const tg_kernels *kernels,
                      tg_encoding encoding, tg_notices *notices, tg_error *err);

#endif
