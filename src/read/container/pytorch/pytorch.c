// What torch.save writes: a zip archive whose one top folder holds `data.pkl`, a pickle of the
// saved object, and `data/KEY`, the bytes of each storage.
#include "read/container/pytorch/storage.h"
#include "read/container/pytorch/tensor.h"
#include "read/container/pytorch/weights.h"
#include "read/container/reader.h"

#include <stdio.h>
#include <string.h>

#define PICKLE_NAME "data.pkl"

typedef struct {
    tg_reading *reading;
    const char *path;
    tg_arena scratch; // for all that is not needed once the file is open
    tg_zip zip;
    const char *folder; // with its slash
    tg_storage_cache *cache;
    // For each member of the zip, NULL until a tensor uses it. A truncated archive has no list.
    tg_storage **storages;
} archive;

static bool recognises(const tg_head *head) {
    return memcmp(head->bytes, "PK\3\4", 4) == 0;
}

static bool find_folder(archive *torch, tg_error *err) {
    for (size_t i = 0; i < torch->zip.members.count; i++) {
        const char *name = torch->zip.members.items[i].name;
        const char *slash = strchr(name, '/');
        size_t length = slash ? (size_t)(slash - name) + 1 : 0;
        if (length <= TG_MAX_NAME_BYTES && strcmp(name + length, PICKLE_NAME) == 0) {
            torch->folder = tg_arena_text(&torch->scratch, name, length, err);
            return torch->folder != NULL;
        }
    }
    return tg_fail(
        err, TG_ERROR_NOT_A_MODEL,
        "%s: it is a zip archive, but not a PyTorch checkpoint; unpack it and pass what it holds",
        torch->path);
}

static size_t find_member(const archive *torch, const char *subfolder, const char *leaf) {
    char name[2 * TG_MAX_NAME_BYTES];
    int length =
        snprintf(name, sizeof name, "%s%s%.*s", torch->folder, subfolder, (int)sizeof name, leaf);
    return (size_t)length < sizeof name ? tg_index_find(&torch->zip.index, name) : TG_NOT_FOUND;
}

// Reads a whole member, and adds a NUL after it.
static const uint8_t *load_member(archive *torch, size_t position, size_t *size, tg_error *err) {
    tg_zip_member member = torch->zip.members.items[position];
    if (!tg_check_limit(torch->path, "bytes of pickle", member.size, TG_MAX_HEADER_BYTES, err) ||
        !tg_zip_locate(&member, err))
        return NULL;
    *size = (size_t)member.size;
    uint8_t *bytes = tg_arena_alloc(&torch->scratch, *size + 1, 1, err);
    return bytes && tg_zip_extract(&member, bytes, err) ? bytes : NULL;
}

static bool check_byte_order(archive *torch, tg_error *err) {
    size_t position = find_member(torch, "", "byteorder");
    if (position == TG_NOT_FOUND)
        return true;
    size_t size;
    const char *order = (const char *)load_member(torch, position, &size, err);
    return order &&
           (strcmp(order, "little") == 0 ||
            tg_fail(
                err, TG_ERROR_UNSUPPORTED,
                "%s: it was saved on a big-endian machine; load it with torch and save it again",
                torch->path));
}

static bool add_tensor(archive *torch, const char *name, const tg_pickled *value, tg_error *err) {
    tg_arena *arena = torch->reading->arena;
    tg_torch_tensor tensor;
    if (!tg_torch_tensor_parse(value, torch->path, name, &tensor, err))
        return false;
    tg_raw_tensor raw = {.name = name, .type = tensor.type, .shape = tensor.shape};
    if (!torch->storages)
        return tg_reading_add(torch->reading, raw, err);
    size_t position = find_member(torch, "data/", tensor.storage_key);
    if (position == TG_NOT_FOUND)
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, torch->path, name,
                              "its storage '%s' is not in the archive; " TG_DAMAGED,
                              tensor.storage_key);
    tg_storage **storage = &torch->storages[position];
    if (!*storage)
        *storage = tg_storage_new(arena, torch->cache, &torch->zip.members.items[position], err);
    return *storage &&
           tg_storage_attach(arena, *storage, tensor.first, tensor.strides, &raw, err) &&
           tg_reading_add(torch->reading, raw, err);
}

static bool add_weights(archive *torch, const uint8_t *bytes, size_t size, tg_error *err) {
    tg_pickle pickle;
    tg_torch_weights weights;
    if (!tg_pickle_parse(&torch->scratch, bytes, size, torch->path, &pickle, err) ||
        !tg_torch_weights_find(&torch->scratch, &pickle, torch->path, &weights, err))
        return false;
    for (size_t i = 0; torch->storages && i < torch->zip.members.count; i++)
        tg_zip_prefetch_header(&torch->zip.members.items[i]);
    for (size_t i = 0; i < weights.list.count; i++)
        if (!add_tensor(torch, weights.list.items[i].name, weights.list.items[i].tensor, err))
            return false;
    return tg_torch_report_rest(&torch->scratch, &pickle, &weights, torch->reading, err);
}

// The pickle is the first member, so it usually lists the tensors of an archive that was cut off.
static void list_truncated(archive *torch) {
    tg_error ignored;
    size_t size;
    const uint8_t *bytes = tg_zip_load_start(&torch->scratch, torch->reading->header.file,
                                             TG_MAX_HEADER_BYTES, &size, &ignored);
    if (bytes)
        (void)add_weights(torch, bytes, size, &ignored);
}

static bool read_archive(archive *torch, tg_error *err) {
    if (!tg_zip_open(&torch->scratch, torch->reading->header.file, &torch->zip, err)) {
        if (err->code == TG_ERROR_TRUNCATED)
            list_truncated(torch);
        return false;
    }
    if (!find_folder(torch, err) || !check_byte_order(torch, err))
        return false;
    size_t size;
    const uint8_t *bytes = load_member(torch, find_member(torch, "", PICKLE_NAME), &size, err);
    torch->storages =
        bytes ? TG_NEW(&torch->scratch, tg_storage *, torch->zip.members.count, err) : NULL;
    torch->cache = torch->storages ? tg_storage_cache_new(torch->reading->arena, err) : NULL;
    return torch->cache && add_weights(torch, bytes, size, err);
}

static bool read_pytorch(tg_reading *reading, tg_error *err) {
    archive torch = {.reading = reading, .path = reading->header.file->path};
    bool ok = read_archive(&torch, err);
    tg_arena_free(&torch.scratch);
    return ok;
}

const tg_container_reader tg_pytorch_reader = {"pytorch", recognises, read_pytorch};
