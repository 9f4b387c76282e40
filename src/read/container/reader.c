#include "read/container/reader.h"

#include "base/bytes.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

bool tg_head_read(const tg_source *file, tg_head *head, tg_error *err) {
    *head = (tg_head){.size = (size_t)tg_min(file->size, sizeof head->bytes - 1)};
    return tg_source_read(file, 0, head->bytes, head->size, err);
}

bool tg_reading_add(tg_reading *reading, tg_raw_tensor raw, tg_error *err) {
    tg_raw_tensors *tensors = reading->tensors;
    const char *path = reading->header.file->path;
    size_t position = tensors->count;
    if (!tg_check_limit(path, "tensors", position + 1, TG_MAX_TENSORS, err) ||
        !tg_check_limit(path, "bytes in a tensor's name", strlen(raw.name), TG_MAX_NAME_BYTES, err))
        return false;
    if (!tg_shape_within_limit(&raw.shape))
        return tg_fail_tensor(err, TG_ERROR_LIMIT, path, raw.name,
                              "its shape %s is past the limit of 2^40 values; " TG_DAMAGED,
                              tg_format_shape(&raw.shape).text);

    raw.file = reading->header.file;
    raw.name = tg_arena_format(reading->arena, err, "%s%s", reading->header.prefix, raw.name);
    if (!raw.name)
        return false;
    size_t existing = tg_index_find(&tensors->index, raw.name);
    if (existing != TG_NOT_FOUND) {
        const tg_source *other = tensors->items[existing].file;
        if (other == raw.file)
            return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw.name,
                                  "it is listed twice; " TG_DAMAGED);
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw.name,
                              "%s holds it too; these files are not shards of one model",
                              other->path);
    }
    tg_raw_tensor *added = TG_PUSH(reading->arena, tensors, err);
    if (!added)
        return false;
    *added = raw;
    return tg_index_put(reading->arena, &tensors->index, raw.name, position, err);
}

bool tg_check_limit(const char *path, const char *what, uint64_t count, uint64_t limit,
                    tg_error *err) {
    return count <= limit ||
           tg_fail(err, TG_ERROR_LIMIT,
                   "%s: %" PRIu64 " %s is past the limit of %" PRIu64
                   "; no known model needs that many, so check where the file came from",
                   path, count, what, limit);
}

bool tg_check_length(const tg_source *file, uint64_t expected, tg_error *err) {
    return expected <= file->size ||
           tg_fail(err, TG_ERROR_TRUNCATED,
                   "%s: the file is truncated: it should have at least %" PRIu64
                   " bytes (%s) but has %" PRIu64 " (%s); finish the download or repeat it",
                   file->path, expected, tg_format_size(expected).text, file->size,
                   tg_format_size(file->size).text);
}
