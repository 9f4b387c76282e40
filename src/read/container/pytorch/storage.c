#include "read/container/pytorch/storage.h"

#include "base/bytes.h"
#include "base/text.h"
#include "os/thread.h"
#include "read/container/reader.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    // Threads are still finishing one tensor while others start the next.
    FEWEST_RANGES = 2,
    MOST_RANGES = 64,
    // A storage that is loaded in vain this many times in a row takes turns with others.
    MOST_WASTED_LOADS = 2,
};

// Bytes of a storage that are in memory: a whole deflated storage, or the range that a strided view
// spans.
typedef struct {
    tg_storage *storage;
    uint64_t start, size;
    uint8_t *bytes;
    uint64_t served; // how many bytes have been read from it
} cached_range;

// A quantized layer reads several storages for each chunk. If they did not all fit, each chunk
// would load them again, so the cache makes room for one more range whenever it sees that happen.
struct tg_storage_cache {
    tg_mutex *lock;
    cached_range ranges[MOST_RANGES]; // the most recently used first
    size_t count, room;
};

struct tg_storage {
    tg_zip_member member;
    tg_storage_cache *cache;
    atomic_bool checked;   // its CRC-32 has been checked, or is being checked
    unsigned wasted_loads; // how many times in a row it left the cache mostly unread
};

typedef struct {
    tg_storage *storage;
    uint64_t start, size; // the bytes from its first value to its last
    uint64_t *strides;    // in bytes; NULL if the values are contiguous
} view;

static void release_cache(void *object) {
    tg_storage_cache *cache = object;
    for (size_t i = 0; i < cache->count; i++)
        free(cache->ranges[i].bytes);
}

tg_storage_cache *tg_storage_cache_new(tg_arena *arena, tg_error *err) {
    tg_storage_cache *cache = TG_NEW(arena, tg_storage_cache, 1, err);
    if (!cache)
        return NULL;
    cache->room = FEWEST_RANGES;
    cache->lock = tg_mutex_new(arena, err);
    return cache->lock && tg_arena_defer(arena, release_cache, cache, err) ? cache : NULL;
}

tg_storage *tg_storage_new(tg_arena *arena, tg_storage_cache *cache, const tg_zip_member *member,
                           tg_error *err) {
    tg_storage *storage = TG_NEW(arena, tg_storage, 1, err);
    if (!storage)
        return NULL;
    storage->member = *member;
    storage->member.name = tg_arena_text(arena, member->name, strlen(member->name), err);
    storage->cache = cache;
    atomic_init(&storage->checked, false);
    return storage->member.name && tg_zip_locate(&storage->member, err) ? storage : NULL;
}

// The first thread to read a storage checks all of it. The others need not wait, since a failure
// in any thread fails the work.
static bool check_once(tg_storage *storage, tg_error *err) {
    if (atomic_exchange(&storage->checked, true) || tg_zip_check(&storage->member, err))
        return true;
    atomic_store(&storage->checked, false);
    return false;
}

static bool load(const tg_raw_tensor *raw, cached_range *wanted, tg_error *err) {
    const tg_zip_member *member = &wanted->storage->member;
    wanted->bytes = wanted->size <= SIZE_MAX / 2 ? malloc((size_t)wanted->size) : NULL;
    if (!wanted->bytes)
        return tg_fail_tensor(
            err, TG_ERROR_MEMORY, raw->file->path, raw->name,
            "out of memory: it is compressed or strided, so it needs %s of memory; "
            "close other programs, or use the model's safetensors release",
            tg_format_size(wanted->size).text);
    bool ok = tg_zip_is_deflated(member)
                  ? tg_zip_extract(member, wanted->bytes, err)
                  : tg_source_read(member->file, member->offset + wanted->start, wanted->bytes,
                                   (size_t)wanted->size, err);
    if (!ok)
        free(wanted->bytes);
    return ok;
}

static bool covers(const cached_range *have, const view *values) {
    return have->storage == values->storage && have->start <= values->start &&
           values->start + values->size <= have->start + have->size;
}

static void make_room(tg_storage_cache *cache, tg_storage *storage) {
    if (cache->count < cache->room)
        return;
    if (storage->wasted_loads >= MOST_WASTED_LOADS && cache->room < MOST_RANGES) {
        storage->wasted_loads = 0;
        cache->room++;
        return;
    }
    cached_range *oldest = &cache->ranges[--cache->count];
    bool wasted = oldest->served < oldest->size / 2;
    oldest->storage->wasted_loads = wasted ? oldest->storage->wasted_loads + 1 : 0;
    free(oldest->bytes);
}

// Loads the view if it is not cached, and returns its first byte. The caller reads `size` bytes,
// and the pointer is valid only while the cache stays locked.
static const uint8_t *get_cached(const tg_raw_tensor *raw, const view *values, size_t size,
                                 tg_error *err) {
    tg_storage *storage = values->storage;
    tg_storage_cache *cache = storage->cache;
    size_t position = 0;
    while (position < cache->count && !covers(&cache->ranges[position], values))
        position++;
    if (position == cache->count) {
        make_room(cache, storage);
        position = cache->count;
        cache->ranges[position] =
            tg_zip_is_deflated(&storage->member)
                ? (cached_range){.storage = storage, .size = storage->member.size}
                : (cached_range){.storage = storage, .start = values->start, .size = values->size};
        if (!load(raw, &cache->ranges[position], err))
            return NULL;
        cache->count++;
    }
    cached_range found = cache->ranges[position];
    found.served += size;
    memmove(&cache->ranges[1], &cache->ranges[0], position * sizeof found);
    cache->ranges[0] = found;
    return found.bytes + (values->start - found.start);
}

// Copies `size` of the tensor's row-major bytes from `offset`, a row at a time.
static void gather(const tg_raw_tensor *raw, const uint64_t *strides, const uint8_t *source,
                   uint64_t offset, uint8_t *bytes, size_t size) {
    size_t width = tg_type_of(raw->type)->block_bytes;
    unsigned last = raw->shape.rank - 1;
    for (size_t done = 0; done < size;) {
        tg_shape position = tg_shape_position(&raw->shape, (offset + done) / width);
        uint64_t from = 0;
        for (unsigned axis = 0; axis <= last; axis++)
            from += position.extents[axis] * strides[axis];
        size_t skipped = (size_t)((offset + done) % width);
        for (uint64_t k = position.extents[last]; k < raw->shape.extents[last] && done < size;
             k++) {
            for (size_t i = skipped; i < width && done < size; i++)
                bytes[done++] = source[from + i];
            skipped = 0;
            from += strides[last];
        }
    }
}

static bool read_view(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                      tg_error *err) {
    const view *values = raw->reader_state;
    tg_storage *storage = values->storage;
    if (!tg_zip_is_deflated(&storage->member)) {
        if (!check_once(storage, err))
            return false;
        if (!values->strides)
            return tg_source_read(raw->file, storage->member.offset + values->start + offset, bytes,
                                  size, err);
    }
    tg_mutex_lock(storage->cache->lock);
    const uint8_t *source = get_cached(raw, values, size, err);
    if (source && values->strides)
        gather(raw, values->strides, source, offset, bytes, size);
    else if (source)
        memcpy(bytes, source + offset, size);
    tg_mutex_unlock(storage->cache->lock);
    return source != NULL;
}

static bool is_contiguous(const tg_shape *shape, const uint64_t *strides) {
    uint64_t expected = 1;
    for (unsigned axis = shape->rank; axis-- > 0; expected *= shape->extents[axis])
        if (shape->extents[axis] > 1 && strides[axis] != expected)
            return false;
    return true;
}

// Finds the bytes that a view of at least one value spans. False if they are not in the storage.
static bool measure(const tg_raw_tensor *raw, uint64_t first, const uint64_t *strides,
                    view *values) {
    uint64_t width = tg_type_of(raw->type)->block_bytes;
    uint64_t last = first;
    for (unsigned axis = 0; axis < raw->shape.rank; axis++) {
        uint64_t axis_length;
        if (!tg_checked_multiply(raw->shape.extents[axis] - 1, strides[axis], &axis_length) ||
            !tg_checked_add(last, axis_length, &last))
            return false;
    }
    values->start = first * width;
    values->size = (last - first + 1) * width;
    return last < values->storage->member.size / width;
}

bool tg_storage_attach(tg_arena *arena, tg_storage *storage, uint64_t first,
                       const uint64_t strides[TG_MAX_RANK], tg_raw_tensor *raw, tg_error *err) {
    const char *path = storage->member.file->path;
    view *values = TG_NEW(arena, view, 1, err);
    if (!values)
        return false;
    values->storage = storage;
    raw->reader = read_view;
    raw->reader_state = values;
    if (tg_shape_count(&raw->shape) == 0)
        return true;
    if (!measure(raw, first, strides, values))
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw->name,
                              "it reaches past the end of its storage '%s'; " TG_DAMAGED,
                              storage->member.name);
    raw->offset =
        storage->member.offset + (tg_zip_is_deflated(&storage->member) ? 0 : values->start);
    if (is_contiguous(&raw->shape, strides))
        return true;
    if (!tg_check_limit(path, "bytes in a strided tensor", tg_max(values->size, tg_raw_size(raw)),
                        TG_MAX_HELD_BYTES, err))
        return false;
    values->strides = TG_NEW(arena, uint64_t, raw->shape.rank, err);
    for (unsigned axis = 0; values->strides && axis < raw->shape.rank; axis++)
        values->strides[axis] = strides[axis] * tg_type_of(raw->type)->block_bytes;
    return values->strides != NULL;
}
