// The plan: how and why each tensor of an outline is stored. The dry run, the size, the JSON and
// the conversion all read the same plan.
#ifndef TG_PLAN_PLAN_H
#define TG_PLAN_PLAN_H

#include "encode/encoder.h"
#include "outline/request.h"

typedef struct {
    const tg_outline *outline;
    const char *type_name; // what {type} stands for in the output's name
    tg_entry *entries;     // one for each tensor of the outline, in order
    size_t entry_count;
    tg_metadata metadata; // complete
    tg_notices notices;   // those that the outline does not have
} tg_plan;

// A pure function of its arguments. `ranges` is NULL, or holds what is known of each tensor's
// values. No entry whose values are rounded gets a type that does not hold its range. The range of
// one tensor changes no other entry, unless `request->max_size` forces it to.
const tg_plan *tg_plan_make(tg_arena *arena, const tg_outline *outline, const tg_request *request,
                            const tg_range *ranges, tg_error *err);

// With `request->max_size`, plans are numbered by `request->step`. Step 0 is Q2_K throughout, each
// later one raises one more tensor to the next type, and the last is `auto`. The caller searches
// for the step that fits the budget.
size_t tg_plan_last_step(const tg_outline *outline);

#endif
