// The type of each file of --component each but the denoiser's.
#ifndef TG_POLICY_PLAN_COMPONENT_TYPES_H
#define TG_POLICY_PLAN_COMPONENT_TYPES_H

#include "policy/outline/request.h"
#include "policy/runtime/runtime.h"

// Makes `request`, which is the denoiser's, that of `file`, with its one mix. `survey` is the whole
// input as it is stored. Returns whether the file is GGUF.
bool tg_choose_component_type(const tg_outline *survey, const tg_component_file *file,
                              bool allows_gguf, tg_request *request);

#endif
