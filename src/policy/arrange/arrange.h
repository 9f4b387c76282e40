// Makes the outline of a model: its tensors and its metadata as the runtimes expect them. These
// functions ignore the parts of `request` that choose types.
#ifndef TG_POLICY_ARRANGE_ARRANGE_H
#define TG_POLICY_ARRANGE_ARRANGE_H

#include "policy/detect/description.h"
#include "policy/outline/request.h"

// Chooses the arranger, which also loads the companion files that it needs.
const tg_outline *tg_arrange(tg_arena *arena, const tg_model *model,
                             const tg_description *description, const tg_request *request,
                             tg_error *err);

// Whether that output can have an output layer of its own where the model ties it to the embedding.
bool tg_arrange_can_untie(const tg_model *model, const tg_request *request);

// Only the names and the shapes that the default runtimes would get. It reads no file.
const tg_outline *tg_arrange_names(tg_arena *arena, const tg_model *model,
                                   const tg_description *description, tg_error *err);

// The outline of a model as it is stored, to describe or check a file: every tensor in order and
// under its own name, with nothing dropped, added or rearranged. `runtimes` may be NULL.
const tg_outline *tg_outline_as_stored(tg_arena *arena, const tg_model *model,
                                       const tg_description *description,
                                       const tg_runtimes *runtimes, tg_error *err);

#endif
