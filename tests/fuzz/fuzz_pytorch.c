// The zip and pickle readers, and the views of storages.
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_model(TG_PYTORCH, bytes, size);
}
