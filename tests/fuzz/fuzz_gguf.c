// The GGUF reader, with true shapes and rotation maps, and the map of a file that `edit` copies by.
#include "harness.h"
#include "read/container/gguf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    tg_arena arena = {0};
    tg_error err = {0};
    tg_gguf_map map;
    const tg_source *file = tg_source_open(&arena, NULL, fuzz_file(bytes, size), &err);
    if (!file || !tg_gguf_map_read(&arena, file, &map, &err))
        fuzz_check_error(&err);
    tg_arena_free(&arena);
    return fuzz_model(TG_GGUF, bytes, size);
}
