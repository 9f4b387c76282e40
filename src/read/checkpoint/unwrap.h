// Checkpoints as trainers leave them: with wrappers in their names, and a second set of weights.
#ifndef TG_READ_CHECKPOINT_UNWRAP_H
#define TG_READ_CHECKPOINT_UNWRAP_H

#include "read/checkpoint/checkpoint.h"

// Returns the checkpoint without the wrappers of torch.compile, DDP, FSDP and activation
// checkpointing in its names, and without EMA copies. That is `saved` itself if it has none.
// Otherwise the result's index also finds each tensor by the name that it was saved under, since a
// table of quantized layers may use either. Refuses weights that FSDP has flattened.
// A GGUF file is returned as it is, since its metadata refers to its tensors' names.
const tg_checkpoint *tg_checkpoint_unwrap(tg_arena *arena, const tg_checkpoint *saved,
                                          tg_error *err);

// Whether a checkpoint of any container has such wrappers or copies.
bool tg_checkpoint_is_wrapped(const tg_checkpoint *checkpoint, bool *wrapped, tg_error *err);

#endif
