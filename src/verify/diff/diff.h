// Comparing two models, whatever their containers and their naming. Unlike verification, it judges
// nothing: any difference counts.
#ifndef TG_VERIFY_DIFF_DIFF_H
#define TG_VERIFY_DIFF_DIFF_H

#include "policy/outline/outline.h"
#include "verify/job.h"
#include "weights/pool/pool.h"

// Arrays of two hold A's and then B's.
typedef struct {
    const tg_output_tensor *sides[2];
    // B against A. Its figures are NaN if the shapes differ or the values can't be compared.
    tg_tensor_error error;
} tg_shared_tensor;

typedef struct {
    TG_LIST(tg_shared_tensor) shared;
    tg_strings only_in[2]; // names of tensors
} tg_diff;

// Pairs the tensors as they stand or under a runtime's names, whichever leaves the fewest alone.
bool tg_diff_pair(tg_arena *arena, const tg_model *const models[2], const tg_policy *policy,
                  tg_diff *diff, tg_error *err);

// Fills each `error` and sorts by it, the worst first. No figure depends on the number of threads.
bool tg_diff_measure(tg_arena *arena, tg_diff *diff, const tg_pool *pool, tg_error *err);

#endif
