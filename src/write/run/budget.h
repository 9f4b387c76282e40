// Finding the best plan whose file is no larger than --max-size.
#ifndef TG_WRITE_RUN_BUDGET_H
#define TG_WRITE_RUN_BUDGET_H

#include "policy/plan/make.h"

// Like tg_plan_make, which it is when `request->max_size` is 0. If nothing fits, it fails with
// TG_ERROR_POLICY and gives the smallest size.
const tg_plan *tg_plan_within_budget(tg_arena *arena, const tg_outline *outline,
                                     const tg_request *request, const tg_range *ranges,
                                     tg_error *err);

#endif
