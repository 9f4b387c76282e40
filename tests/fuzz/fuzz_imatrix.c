// Both formats of importance matrix.
#include "harness.h"

#include "read/companions/imatrix.h"

#include <math.h>
#include <stdlib.h>

// The quantizers rely on every weight of a usable entry being finite and not negative.
static void check_entry(const tg_imatrix_entry *entry) {
    tg_error err;
    float weight;
    for (uint64_t i = 0; entry->usable && i < entry->count; i += 1 + entry->count / 16)
        if (!tg_imatrix_read(entry, i, 1, &weight, &err) || !isfinite(weight) || weight < 0)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    tg_arena arena = {0};
    tg_error err = {0};
    const tg_imatrix *imatrix = tg_imatrix_open(&arena, NULL, fuzz_file(bytes, size), &err);
    if (!imatrix)
        fuzz_check_error(&err);
    for (size_t i = 0; imatrix && i < imatrix->entries.count; i++)
        check_entry(&imatrix->entries.items[i]);
    tg_arena_free(&arena);
    return 0;
}
