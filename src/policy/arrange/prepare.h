// The one step between opening a model and planning it that reads files.
#ifndef TG_POLICY_ARRANGE_PREPARE_H
#define TG_POLICY_ARRANGE_PREPARE_H

#include "policy/outline/request.h"

// Makes the model's outline, and loads the companion files that it needs.
const tg_outline *tg_prepare_outline(tg_arena *arena, const tg_model *model,
                                     const tg_request *request, tg_error *err);

#endif
