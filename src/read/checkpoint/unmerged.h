// Adapters where a model was expected: alone in a file, or inside a model and not merged into it.
#ifndef TG_READ_CHECKPOINT_UNMERGED_H
#define TG_READ_CHECKPOINT_UNMERGED_H

#include "read/checkpoint/checkpoint.h"

// Where PEFT and diffusers keep an adapter's config: beside its file, and in its header.
#define TG_PEFT_CONFIG_FILE "adapter_config.json"
#define TG_PEFT_CONFIG_KEY "lora_adapter_metadata"
// What PEFT puts before the name of every layer, and what it calls every adapter's file.
#define TG_PEFT_PREFIX "base_model.model."
#define TG_PEFT_FILE_STEM "adapter_model"

// Returns `whole` itself if it holds no adapter. Otherwise the result has the model's tensors under
// their own names, and the adapter's in its `adapter`. Refuses an adapter that is alone, or whose
// kind or scale is not known.
const tg_checkpoint *tg_checkpoint_take_adapter(tg_arena *arena, const tg_checkpoint *whole,
                                                tg_error *err);

#endif
