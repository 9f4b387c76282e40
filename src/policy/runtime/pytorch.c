// Any PyTorch program that reads a safetensors file of plain floats.
#include "policy/runtime/record.h"

static tg_type_support type_support(const tg_output_tensor *tensor, tg_type type) {
    (void)tensor;
    return (tg_type_support){.cause = tg_type_is_block(type) ? "PyTorch has no ggml types" : NULL};
}

const tg_runtime tg_runtime_pytorch = {
    .title = "PyTorch",
    .type_support = type_support,
};
