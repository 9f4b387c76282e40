#include "job/freshness.h"

#include "base/bytes.h"
#include "checkpoint/open.h"

#include <string.h>

static bool contains(const char *bytes, size_t size, const char *text) {
    for (size_t at = 0, length = strlen(text); at + length <= size; at++)
        if (memcmp(bytes + at, text, length) == 0)
            return true;
    return false;
}

static bool is_newest(const char *path, const tg_source_log *sources) {
    uint64_t written = tg_path_change_time(path);
    for (size_t i = 0; i < sources->records.count; i++)
        if (sources->records.items[i].version > written)
            return false;
    return true;
}

static bool examine_file(tg_arena *arena, const tg_target *target, const tg_source_log *sources,
                         tg_output_state *state, uint64_t *bytes, tg_error *err) {
    // Both formats hold the fingerprint first, so that even a damaged file is known as ours.
    char start[96];
    const tg_file *file = tg_file_open(arena, target->path, err);
    size_t size = file ? (size_t)tg_min(sizeof start, file->size) : 0;
    if (!file || !tg_file_read(file, 0, start, size, err))
        return false;
    *bytes = file->size;
    if (!contains(start, size, TG_KEY_FINGERPRINT))
        return true;
    *state = TG_OUTPUT_STALE;
    if (!contains(start, size, target->fingerprint.text) || !is_newest(target->path, sources))
        return true;
    // The file may be larger than planned, if a tensor was widened, but not smaller.
    tg_error damage;
    if (file->size == target->layout.size ||
        (file->size > target->layout.size &&
         tg_checkpoint_open(arena, NULL, target->path, &damage)))
        *state = TG_OUTPUT_CURRENT;
    return true;
}

bool tg_output_state_of(const tg_target *target, const tg_source_log *sources,
                        tg_output_state *state, uint64_t *bytes, tg_error *err) {
    tg_path_kind kind = tg_path_probe(target->path);
    *state = kind == TG_PATH_MISSING ? TG_OUTPUT_ABSENT : TG_OUTPUT_FOREIGN;
    *bytes = 0;
    tg_arena arena = {0};
    bool ok = kind != TG_PATH_FILE || examine_file(&arena, target, sources, state, bytes, err);
    tg_arena_free(&arena);
    return ok;
}
