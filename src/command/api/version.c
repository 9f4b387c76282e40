#include "kernels/kernels.h"
#include "togguf.h"

const char *togguf_version(void) {
    return TOGGUF_VERSION;
}

const char *togguf_kernel_set(void) {
    tg_error err;
    const tg_kernels *kernels = tg_kernels_select(&err);
    return kernels ? kernels->name : NULL;
}
