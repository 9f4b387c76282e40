// Carries out plans: several outputs from one read of the source.
//
// Some types depend on the values, and ggml allows no gaps between tensors. So when a tensor turns
// out not to fit its type, the run records its range, plans again and resumes from the first tensor
// that moved. The header is written last. A model whose tensors all fit is read once.
#ifndef TG_WRITE_RUN_RUN_H
#define TG_WRITE_RUN_RUN_H

#include "weights/pool/pool.h"
#include "write/run/target.h"

// Plans the target's request, in place of any plan that it had. `ranges` is as for tg_plan_make.
bool tg_target_plan(tg_target *target, const tg_outline *outline, const tg_range *ranges,
                    tg_error *err);

// Lays the target's plan out again, after its request has been given a name.
bool tg_target_lay_out(tg_target *target, tg_error *err);

// Writes the tensors of planned targets that share an outline, and leaves each with its final plan.
// Warnings about non-finite values go to `notices`, in `arena`.
bool tg_run(tg_arena *arena, tg_target *const *targets, size_t count, tg_encoding encoding,
            const tg_pool *pool, tg_notices *notices, tg_error *err);

// Writes the header and the padding of a target that has been run, and syncs the file. The caller
// commits it.
bool tg_target_finish(const tg_target *target, const tg_fingerprint *fingerprint, tg_error *err);

#endif
