// What the fuzzers share.
#ifndef TG_TESTS_FUZZ_HARNESS_H
#define TG_TESTS_FUZZ_HARNESS_H

#include "container/container.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// Puts the input in a file, alone in a temporary folder, and returns its path.
const char *fuzz_file(const uint8_t *bytes, size_t size);

// Aborts unless a failure came with a code and a message.
void fuzz_check_error(const tg_error *err);

// Opens the input as a model, and decodes the two ends of each tensor. Inputs that belong to
// another container are left to its fuzzer.
int fuzz_model(tg_container container, const uint8_t *bytes, size_t size);

#endif
