// What an input's model is called, for the names of its outputs.
#ifndef TG_COMMAND_JOB_MODEL_NAME_H
#define TG_COMMAND_JOB_MODEL_NAME_H

#include "base/arena.h"

// The length of a file name without its extension, a shard's "-00001-of-00003" or an index's
// ".safetensors.index.json".
size_t tg_stem_length(const char *name);

// The length of a stem without the type that ends it, as in "flux-Q8_0" or "t5xxl_fp16".
size_t tg_length_without_type(const char *stem);

// The stem of a file, or the name of a folder. Where that is one that many models have, such as
// "transformer" or a snapshot's commit, the model's name is taken from the folders above.
const char *tg_model_name(tg_arena *arena, const char *input, bool is_folder, tg_error *err);

// Whether a resolved path is in a repository of Hugging Face's cache.
bool tg_is_in_hub_cache(const char *resolved);

#endif
