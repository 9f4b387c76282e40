// Recognising the calls with which a pickle rebuilds PyTorch's tensors.
#ifndef TG_READ_CONTAINER_PYTORCH_TENSOR_H
#define TG_READ_CONTAINER_PYTORCH_TENSOR_H

#include "read/container/pytorch/pickle.h"
#include "read/container/raw_tensor.h"

typedef struct {
    tg_type type;
    tg_shape shape;
    const char *storage_key;
    uint64_t first; // in values, as are the strides
    uint64_t strides[TG_MAX_RANK];
} tg_torch_tensor;

// Whether the value is a tensor of any kind, even one that tg_torch_tensor_parse refuses.
bool tg_is_torch_tensor(const tg_pickled *value);

// The Python attributes that were saved with a tensor, or NULL.
const tg_pickled *tg_torch_tensor_attributes(const tg_pickled *tensor);

// `path` and `name` are for messages.
bool tg_torch_tensor_parse(const tg_pickled *value, const char *path, const char *name,
                           tg_torch_tensor *tensor, tg_error *err);

#endif
