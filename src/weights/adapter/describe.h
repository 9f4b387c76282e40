// What can be said of an adapter without a model.
#ifndef TG_WEIGHTS_ADAPTER_DESCRIBE_H
#define TG_WEIGHTS_ADAPTER_DESCRIBE_H

#include "policy/family/family.h"
#include "weights/adapter/open.h"

typedef struct {
    tg_strings forms; // stable lower-case words: "lora", "loha", "dora"
    size_t layers, text_encoder_layers;
    uint64_t lowest_rank, highest_rank; // both 0 if no layer has one
    float lowest_scale, highest_scale;  // of those layers
    const tg_family *family;            // NULL if the names and shapes of its layers show none
    const char *trained_on;             // NULL, or what its metadata says
} tg_adapter_description;

bool tg_describe_adapter(tg_arena *arena, const tg_adapter *adapter, const tg_policy *policy,
                         tg_adapter_description *description, tg_error *err);

#endif
