// The GGUF reader, with true shapes and rotation maps.
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_model(TG_GGUF, bytes, size);
}
