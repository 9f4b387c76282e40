// What the fuzzers share.
#ifndef TG_TESTS_FUZZ_HARNESS_H
#define TG_TESTS_FUZZ_HARNESS_H

#include "read/container/container.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// Puts the input in a file, alone in a temporary folder, and returns its path.
const char *fuzz_file(const uint8_t *bytes, size_t size);

// Aborts unless a failure came with a code and a message.
void fuzz_check_error(const tg_error *err);

// Opens the input as a model, and decodes the first and last values of each tensor. An input
// in another container format is rejected, since that format has its own fuzzer.
int fuzz_model(tg_container container, const uint8_t *bytes, size_t size);

#endif
