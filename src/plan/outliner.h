// The steps of making an outline, in their order, and the state that they share.
#ifndef TG_PLAN_OUTLINER_H
#define TG_PLAN_OUTLINER_H

#include "plan/plan.h"
#include "tensor/prefixes.h"

#define TG_SILENCE_LATENT "silence_latent"

typedef struct {
    tg_arena *arena;
    tg_arena *scratch; // freed once the outline is made
    tg_error *err;
    const tg_request *request;
    const tg_model *model;
    const char *path; // of the input, for messages
    tg_outline *outline;
    // The tensors are kept as they are, rather than arranged for a runtime.
    bool faithful;
    uint32_t *part_of; // for each of the model's tensors
} tg_outliner;

// parts.c: splits the model into parts and gives each a family. `forced` may be NULL.
bool tg_parts_find(tg_outliner *o, const tg_policy *policy, const tg_family *forced);
// `name` without the part's prefix.
const char *tg_part_local_name(const tg_part *part, const char *name);

// selection.c: applies --component, and settles the main part and each part's output prefix.
bool tg_parts_select(tg_outliner *o);

// items.c: makes the items: dropped, renamed, fused and rearranged.
bool tg_items_make(tg_outliner *o);
// Appends an item that is the whole of a tensor from outside the model.
bool tg_items_add(tg_outliner *o, const char *name, const tg_tensor *tensor);

// supplies.c: checks the donor, and gathers the metadata and the tensors that the model lacks.
bool tg_supplies_gather(tg_outliner *o);

// traits.c: says of each item how it is used and what care it needs.
bool tg_traits_assign(tg_outliner *o);

// advice.c: adds the notices that do not depend on types.
bool tg_advise(tg_outliner *o);

#endif
