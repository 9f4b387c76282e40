#include "read/source/log.h"

#include <string.h>

bool tg_fail_source_changed(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERROR_IO,
                   "%s: it changed while togguf was reading it; wait until no program is writing "
                   "or moving it, and run again",
                   path);
}

const tg_source_record *tg_source_log_add(tg_source_log *log, const char *path, uint64_t size,
                                          uint64_t version, tg_error *err) {
    size_t position = tg_index_find(&log->index, path);
    if (position != TG_NOT_FOUND) {
        const tg_source_record *known = &log->records.items[position];
        bool same = known->size == size && known->version == version;
        return same || tg_fail_source_changed(path, err) ? known : NULL;
    }
    tg_source_record record = {tg_arena_text(log->arena, path, strlen(path), err), size, version,
                               NULL};
    if (!record.path ||
        (log->hash && !(record.digest = tg_digest_new(log->arena, log->hash, size, err))))
        return NULL;
    tg_source_record *added = TG_PUSH(log->arena, &log->records, err);
    if (!added)
        return NULL;
    *added = record;
    return tg_index_put(log->arena, &log->index, record.path, log->records.count - 1, err) ? added
                                                                                           : NULL;
}

bool tg_source_log_consult(tg_source_log *log, const char *path, tg_error *err) {
    return !log || tg_strings_add(log->arena, &log->consulted,
                                  tg_arena_text(log->arena, path, strlen(path), err), err);
}
