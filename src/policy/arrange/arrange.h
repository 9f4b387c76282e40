// Making the outline of a model: recognising it, and arranging its tensors and metadata for the
// runtimes. These functions read no file. They ignore the parts of `request` that choose types.
#ifndef TG_POLICY_ARRANGE_ARRANGE_H
#define TG_POLICY_ARRANGE_ARRANGE_H

#include "policy/outline/request.h"
#include "read/companions/companions.h"

// Whether the model is to be converted to a language model, which needs its config from the start.
bool tg_converts_language_model(const tg_model *model, const tg_request *request);

// Whether it has the blocks of a model that generates text, in Hugging Face's form or llama.cpp's.
bool tg_has_decoder_blocks(const tg_model *model);

// Does all that the model and the request allow, and says which companion files the rest needs.
// `early` holds a language model's config.
tg_outline *tg_outline_begin(tg_arena *arena, const tg_model *model, const tg_request *request,
                             const tg_companions *early, tg_companion_request *needed,
                             tg_error *err);
bool tg_outline_finish(tg_arena *arena, tg_outline *outline, const tg_request *request,
                       const tg_companions *companions, tg_error *err);

// The outline of a model as it stands, to describe or check a file: every tensor in order and under
// its own name, with nothing dropped, added, rearranged or refused. Of `request` it uses only
// `policy`, `family` and `runtimes`.
const tg_outline *tg_outline_as_is(tg_arena *arena, const tg_model *model,
                                   const tg_request *request, tg_error *err);

#endif
