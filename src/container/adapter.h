// Refusing adapters, such as LoRAs, and other trainers' files that hold no finished weights.
#ifndef TG_CONTAINER_ADAPTER_H
#define TG_CONTAINER_ADAPTER_H

#include "container/raw_tensor.h"

// Fails if the tensors are those of a LoRA or a similar adapter.
bool tg_diagnose_adapter(const char *path, const tg_raw_tensors *tensors, tg_error *err);

// Fails if a layer has an adapter that was not merged into it, or FSDP has flattened the weights.
bool tg_diagnose_unfinished(const tg_raw_tensors *tensors, tg_error *err);

#endif
