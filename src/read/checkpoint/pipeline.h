// A diffusers pipeline keeps each component in a subfolder. They are read together, under the
// prefixes of an all-in-one checkpoint, so that later steps need not know the difference.
#ifndef TG_READ_CHECKPOINT_PIPELINE_H
#define TG_READ_CHECKPOINT_PIPELINE_H

#include "read/checkpoint/checkpoint.h"

// Whether the folder is a diffusers pipeline, whose subfolders are its components.
bool tg_folder_is_pipeline(tg_arena *arena, const char *folder, bool *is_pipeline, tg_error *err);

// Adds each component under the prefix that it has in an all-in-one checkpoint.
bool tg_checkpoint_add_pipeline(tg_arena *arena, tg_checkpoint *checkpoint, const char *folder,
                                tg_error *err);

#endif
