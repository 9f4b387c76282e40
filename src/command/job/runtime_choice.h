// The runtimes that an output is for, from the options, its name and its input.
#ifndef TG_COMMAND_JOB_RUNTIME_CHOICE_H
#define TG_COMMAND_JOB_RUNTIME_CHOICE_H

#include "command/job/parts.h"

// What the part's options and name say of the output of this mix. NULL leaves it to the input. The
// planner refuses a type that the container can't hold.
bool tg_choose_runtimes_by_options(const tg_part *part, const tg_mix *mix,
                                   const tg_runtimes **runtimes, tg_error *err);

// Sets `request->runtimes` for a model that generates text, unless the user has chosen. Fails if
// that may as well be a text encoder, and no one file serves both uses.
bool tg_choose_runtimes_by_input(tg_arena *arena, const tg_part *part, const tg_model *model,
                                 tg_request *request, tg_notices *notices, tg_error *err);

#endif
