#include "read/source/source.h"

#include "base/text.h"
#include "read/source/remote.h"

#include <string.h>

static const tg_source_backend *backend_for(const char *path) {
    const tg_source_backend *remote = tg_remote_backend_for(path);
    return remote ? remote : &tg_local_backend;
}

const tg_source *tg_source_open(tg_arena *arena, tg_source_log *log, const char *path,
                                tg_error *err) {
    tg_source *source = TG_NEW(arena, tg_source, 1, err);
    if (!source)
        return NULL;
    source->backend = backend_for(path);
    source->path = tg_arena_text(arena, path, strlen(path), err);
    if (!source->path || !source->backend->open(arena, source, err))
        return NULL;
    if (!log)
        return source;
    const tg_source_record *record =
        tg_source_log_add(log, path, source->size, source->version, err);
    if (!record)
        return NULL;
    source->digest = record->digest;
    return source;
}

const tg_source *tg_source_reopen(tg_arena *arena, const tg_source_record *record, tg_error *err) {
    tg_source *source = TG_NEW(arena, tg_source, 1, err);
    if (!source)
        return NULL;
    *source = (tg_source){
        .path = record->path, .backend = backend_for(record->path), .digest = record->digest};
    bool gone = tg_source_probe(record->path) != TG_PATH_FILE;
    if (!gone && !source->backend->open(arena, source, err))
        return NULL;
    bool same = !gone && source->size == record->size && source->version == record->version;
    return same || tg_fail_source_changed(record->path, err) ? source : NULL;
}

bool tg_source_check_unchanged(const tg_source_log *log, tg_error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < log->records.count; i++) {
        tg_arena scratch = {0};
        ok = tg_source_reopen(&scratch, &log->records.items[i], err) != NULL;
        tg_arena_free(&scratch);
    }
    return ok;
}

static bool read_from_backend(const void *file, uint64_t offset, void *bytes, size_t size,
                              tg_error *err) {
    const tg_source *source = file;
    return source->backend->read(source, offset, bytes, size, err);
}

bool tg_source_read(const tg_source *source, uint64_t offset, void *bytes, size_t size,
                    tg_error *err) {
    return read_from_backend(source, offset, bytes, size, err) &&
           (!source->digest ||
            tg_digest_add(source->digest, offset, bytes, size, read_from_backend, source, err));
}

void tg_source_prefetch(const tg_source *source, uint64_t offset, uint64_t size) {
    if (source->backend->prefetch)
        source->backend->prefetch(source, offset, size);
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

static bool list_containing(tg_arena *arena, const char *folder, const char *part,
                            tg_strings *names, tg_error *err) {
    tg_arena scratch = {0};
    tg_strings all = {0};
    bool ok = tg_source_list(&scratch, folder, &all, err);
    for (size_t i = 0; ok && i < all.count; i++)
        ok = !strstr(all.items[i], part) ||
             tg_strings_add(arena, names,
                            tg_arena_text(arena, all.items[i], strlen(all.items[i]), err), err);
    tg_arena_free(&scratch);
    return ok;
}

bool tg_source_list_containing(tg_arena *arena, const tg_source_log *log, const char *folder,
                               const char *part, tg_strings *names, tg_error *err) {
    tg_listings *known = log ? log->listings : NULL;
    if (!known)
        return list_containing(arena, folder, part, names, err);
    // No name contains a slash, so the key can be read in only one way.
    const char *key = tg_arena_format(known->arena, err, "%s/%s", part, folder);
    if (!key)
        return false;
    size_t position = tg_index_find(&known->index, key);
    if (position == TG_NOT_FOUND) {
        position = known->lists.count;
        tg_strings *list = TG_PUSH(known->arena, &known->lists, err);
        if (!list || !list_containing(known->arena, folder, part, list, err) ||
            !tg_index_put(known->arena, &known->index, key, position, err))
            return false;
    }
    *names = known->lists.items[position];
    return true;
}
