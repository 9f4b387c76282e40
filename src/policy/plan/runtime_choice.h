// The runtimes that an output is for, from the options, its name and its input.
#ifndef TG_POLICY_PLAN_RUNTIME_CHOICE_H
#define TG_POLICY_PLAN_RUNTIME_CHOICE_H

#include "policy/detect/description.h"
#include "policy/outline/request.h"

// What an output's name says.
typedef struct {
    const char *path;             // for messages
    bool is_gguf, is_safetensors; // neither, if the name is left to togguf
    bool is_component;            // it is one of the files of --component each
} tg_output_hint;

// Sets `*runtimes` for the request's mix. NULL leaves them to the input. The planner refuses a type
// that the container can't hold.
bool tg_choose_runtimes_by_options(const tg_request *request, tg_output_hint output,
                                   const tg_runtimes **runtimes, tg_error *err);

// Sets `request->runtimes` for a model that generates text. Fails if that may as well be a text
// encoder, and no one file serves both uses at each of the `mixes`.
bool tg_choose_runtimes_by_input(tg_arena *arena, const tg_model *model,
                                 const tg_description *description, const tg_mix *const *mixes,
                                 size_t mix_count, tg_request *request, tg_notices *notices,
                                 tg_error *err);

#endif
