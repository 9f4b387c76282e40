// --with: making one model of a denoiser and the files of its text encoders and its VAE. They get
// the prefixes of an all-in-one checkpoint, so that later steps need not know the difference.
#ifndef TG_POLICY_DETECT_JOIN_H
#define TG_POLICY_DETECT_JOIN_H

#include "policy/outline/request.h"

// Opens each of `paths`. Returns an array of as many models.
const tg_model *const *tg_open_components(tg_arena *arena, tg_source_log *log,
                                          const tg_strings *paths, const tg_kernels *kernels,
                                          tg_error *err);

// `components` are those of `request->with`. Each replaces any of its family that `model` has.
// Without any, it gives `model` itself.
const tg_model *tg_join_components(tg_arena *arena, const tg_model *model,
                                   const tg_model *const *components, const tg_request *request,
                                   tg_error *err);

#endif
