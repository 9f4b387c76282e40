// Recognising adapters, such as LoRAs, among the tensors of a checkpoint.
#ifndef TG_READ_CONTAINER_ADAPTER_H
#define TG_READ_CONTAINER_ADAPTER_H

#include "read/container/raw_tensor.h"

// Fails if the tensors are those of a LoRA or a similar adapter. If the file is `named_adapter`,
// one tensor of an adapter is enough.
bool tg_diagnose_adapter(const char *path, const tg_raw_tensors *tensors, bool named_adapter,
                         tg_error *err);

// Whether `raw` belongs to an adapter for a layer whose own weight is among the tensors too.
bool tg_adapts_a_weight(const tg_raw_tensors *tensors, const tg_raw_tensor *raw);

#endif
