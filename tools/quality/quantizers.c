// The entry point through which quantizers.py reaches the encoders.
#include "kernels/kernels.h"

// Returns the name of the instruction set that it used, or NULL if TOGGUF_ISA or the type is wrong.
const char *quantize(uint32_t ggml_type, const float *values, void *stored, size_t count,
                     tg_effort effort, const float *importance);

const char *quantize(uint32_t ggml_type, const float *values, void *stored, size_t count,
                     tg_effort effort, const float *importance) {
    // Asking the processor for its features is slow enough in a virtual machine to skew a timing.
    static const tg_kernels *kernels;
    tg_error err;
    if (!kernels)
        kernels = tg_kernels_select(&err);
    tg_encode_fn *encode = kernels ? kernels->encode[tg_type_from_gguf(ggml_type)] : NULL;
    if (!encode)
        return NULL;
    encode(values, stored, count, effort, importance);
    return kernels->name;
}
