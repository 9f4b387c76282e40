// Making updates from the tensors that share a stem.
#ifndef TG_WEIGHTS_ADAPTER_LAYER_H
#define TG_WEIGHTS_ADAPTER_LAYER_H

#include "read/container/adapter_key.h"
#include "weights/adapter/peft_config.h"
#include "weights/adapter/update.h"

typedef struct {
    const char *stem;
    const tg_raw_tensor *parts[TG_PART_NONE]; // NULL for those that it lacks
} tg_adapter_layer;

// Appends the layer's updates in the order in which they apply. Fails if its tensors do not fit
// each other. `config` may be NULL.
bool tg_layer_add_updates(tg_arena *arena, tg_decoder *decoder, const tg_adapter_layer *layer,
                          const tg_peft_config *config, tg_updates *updates, tg_error *err);

#endif
