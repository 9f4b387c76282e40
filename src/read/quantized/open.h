// Making a model from a checkpoint.
#ifndef TG_READ_QUANTIZED_OPEN_H
#define TG_READ_QUANTIZED_OPEN_H

#include "read/quantized/model.h"

// Opens a checkpoint and joins its sidecars, reading only samples of the weights. Every raw
// tensor becomes a tensor, a sidecar of one or an item of `dropped`; anything else is an error.
// An adapter inside the checkpoint is left for tg_merge_adapters.
tg_model *tg_model_open(tg_arena *arena, tg_source_log *log, const char *path,
                        const tg_kernels *kernels, tg_error *err);
// The same, but the leftovers of a GGUF file are only listed, so that it can be inspected.
tg_model *tg_model_open_with_leftovers(tg_arena *arena, tg_source_log *log, const char *path,
                                       const tg_kernels *kernels, tg_error *err);
// The latter, for a checkpoint that is open already and that outlives the model.
tg_model *tg_model_of(tg_arena *arena, const tg_checkpoint *checkpoint, const tg_kernels *kernels,
                      tg_error *err);

// A model with one plain tensor for each raw one, to describe a checkpoint that the functions above
// refuse. It reads no data, and must not be decoded.
tg_model *tg_model_as_stored(tg_arena *arena, const tg_checkpoint *checkpoint, tg_error *err);

#endif
