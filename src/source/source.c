#include "source/source.h"

#include "base/text.h"

#include <string.h>

static const tg_source_backend *backend_for(const char *path) {
    (void)path; // every path is a local one
    return &tg_local_backend;
}

static bool record(tg_source_log *log, const tg_source *source, tg_error *err) {
    if (!log || tg_index_find(&log->index, source->path) != TG_NOT_FOUND)
        return true;
    const char *path = tg_arena_text(log->arena, source->path, strlen(source->path), err);
    tg_source_record *added = path ? TG_PUSH(log->arena, &log->records, err) : NULL;
    if (!added)
        return false;
    *added = (tg_source_record){path, source->size, source->version};
    return tg_index_put(log->arena, &log->index, path, log->records.count - 1, err);
}

const tg_source *tg_source_open(tg_arena *arena, tg_source_log *log, const char *path,
                                tg_error *err) {
    tg_source *source = TG_NEW(arena, tg_source, 1, err);
    if (!source)
        return NULL;
    source->backend = backend_for(path);
    source->path = tg_arena_text(arena, path, strlen(path), err);
    return source->path && source->backend->open(arena, source, err) && record(log, source, err)
               ? source
               : NULL;
}

bool tg_source_read(const tg_source *source, uint64_t offset, void *bytes, size_t size,
                    tg_error *err) {
    return source->backend->read(source, offset, bytes, size, err);
}

const char *tg_source_load(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                           size_t *size, tg_error *err) {
    tg_arena scratch = {0};
    char *bytes = NULL;
    const tg_source *source = tg_source_open(&scratch, log, path, err);
    if (source && source->size > limit) {
        tg_error_set(err, TG_ERROR_LIMIT,
                     "%s: it holds %s, past the limit of %s for such a file; check that it is the "
                     "right one",
                     path, tg_format_size(source->size).text, tg_format_size(limit).text);
    } else if (source) {
        *size = (size_t)source->size;
        bytes = tg_arena_alloc(arena, *size + 1, 1, err);
        if (bytes && !tg_source_read(source, 0, bytes, *size, err))
            bytes = NULL;
    }
    tg_arena_free(&scratch);
    return bytes;
}

const char *tg_source_load_text(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                                size_t *size, tg_error *err) {
    const char *text = tg_source_load(arena, log, path, limit, size, err);
    if (text)
        tg_skip_byte_order_mark(&text, size);
    return text;
}

tg_path_kind tg_source_probe(const char *path) {
    return backend_for(path)->probe(path);
}

bool tg_source_list(tg_arena *arena, const char *folder, tg_strings *names, tg_error *err) {
    return backend_for(folder)->list(arena, folder, names, err);
}
