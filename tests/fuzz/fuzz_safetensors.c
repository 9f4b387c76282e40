// The safetensors reader, and the schemes behind it.
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_model(TG_SAFETENSORS, bytes, size);
}
