// Finding a tensor in another file, which may name it as another tool does.
#ifndef TG_POLICY_OUTLINE_LOOKUP_H
#define TG_POLICY_OUTLINE_LOOKUP_H

#include "policy/outline/outline.h"

// Sets `*position` to the tensor's position in `index`, or to TG_NOT_FOUND. Tries its own name, the
// source's, and those that stable-diffusion.cpp and llama.cpp give it. Fails only if memory runs
// out.
bool tg_look_up_tensor(tg_arena *scratch, const tg_output_tensor *tensor, const tg_index *index,
                       size_t *position, tg_error *err);

// The tensor as another file holds it, whose converter has done `wanted` to it. NULL if memory runs
// out.
const tg_output_tensor *tg_tensor_transformed(tg_arena *arena, const tg_output_tensor *output,
                                              tg_transforms wanted, tg_error *err);

#endif
