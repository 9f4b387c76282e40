// What torch.save writes: a zip archive whose one top folder holds `data.pkl`, a pickle of the
// saved object, and `data/KEY`, the bytes of each storage.
#include "base/text.h"
#include "container/reader.h"
#include "container/storage.h"
#include "container/torch_tensor.h"
#include "os/path.h"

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
    tg_storage **storages; // for each member of the zip; NULL until a tensor uses it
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
    size_t position = find_member(torch, "data/", tensor.storage_key);
    if (position == TG_NOT_FOUND)
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, torch->path, name,
                              "its storage '%s' is not in the archive; " TG_DAMAGED,
                              tensor.storage_key);
    tg_storage **storage = &torch->storages[position];
    if (!*storage)
        *storage = tg_storage_new(arena, torch->cache, &torch->zip.members.items[position], err);
    tg_raw_tensor raw = {.name = name, .type = tensor.type, .shape = tensor.shape};
    return *storage &&
           tg_storage_attach(arena, *storage, tensor.first, tensor.strides, &raw, err) &&
           tg_reading_add(torch->reading, raw, err);
}

// The number of entries in a dictionary; 0 for any other value.
static size_t entry_count(const tg_pickled *value) {
    return value->kind == TG_PICKLED_OBJECT ? value->items.count / 2 : 0;
}

static const char *entry_key(const tg_pickled *dictionary, size_t position) {
    const tg_pickled *key = dictionary->items.items[2 * position];
    return key->kind == TG_PICKLED_TEXT ? key->text : "";
}

static const tg_pickled *entry_value(const tg_pickled *dictionary, size_t position) {
    return dictionary->items.items[2 * position + 1];
}

static size_t count_tensors(const tg_pickled *dictionary) {
    size_t count = 0;
    for (size_t i = 0; i < entry_count(dictionary); i++)
        count += tg_is_torch_tensor(entry_value(dictionary, i));
    return count;
}

// Trainers save the weights beside an epoch, a loss and an optimizer's state. Like ComfyUI, this
// takes "state_dict" if it is there. Otherwise it takes the one inner dictionary that has more
// tensors than the top level, or else the top level.
static const tg_pickled *find_weights(const archive *torch, const tg_pickled *root, tg_error *err) {
    for (size_t i = 0; i < entry_count(root); i++)
        if (strcmp(entry_key(root, i), "state_dict") == 0 && entry_count(entry_value(root, i)) > 0)
            return entry_value(root, i);
    size_t own = count_tensors(root);
    size_t chosen = TG_NOT_FOUND;
    // One dictionary can be the value of any number of entries, so the work needs a bound.
    size_t budget = TG_MAX_PICKLE_VALUES;
    for (size_t i = 0; i < entry_count(root) && entry_count(entry_value(root, i)) <= budget; i++) {
        budget -= entry_count(entry_value(root, i));
        if (count_tensors(entry_value(root, i)) <= own)
            continue;
        if (chosen != TG_NOT_FOUND) {
            tg_error_set(err, TG_ERROR_UNSUPPORTED,
                         "%s: it holds several sets of weights, such as '%.100s' and '%.100s'; "
                         "load it with torch and save the one that you want",
                         torch->path, entry_key(root, chosen), entry_key(root, i));
            return NULL;
        }
        chosen = i;
    }
    if (chosen == TG_NOT_FOUND)
        return root;
    bool ok = own == 0 ||
              tg_notice_add(
                  torch->reading->arena, torch->reading->notices, err, TG_NOTE, "weights-chosen",
                  "%s: the weights under '%.100s' are read, and the tensors beside them are not",
                  torch->path, entry_key(root, chosen));
    return ok ? entry_value(root, chosen) : NULL;
}

static bool add_entries(archive *torch, const tg_pickled *weights, tg_error *err) {
    const char *left_out = NULL;
    for (size_t i = 0; i < entry_count(weights); i++) {
        const char *name = entry_key(weights, i);
        const tg_pickled *value = entry_value(weights, i);
        if (!tg_is_torch_tensor(value)) {
            if (entry_count(value) > 0 && tg_is_torch_tensor(entry_value(value, 0)))
                left_out = name;
        } else if (!*name || !tg_utf8_valid(name, strlen(name))) {
            return tg_fail(err, TG_ERROR_UNSUPPORTED,
                           "%s: one of its tensors has a key that is not text; save the model's "
                           "state_dict() instead",
                           torch->path);
        } else if (!add_tensor(torch, name, value, err)) {
            return false;
        }
    }
    return !left_out ||
           tg_notice_add(torch->reading->arena, torch->reading->notices, err, TG_WARNING,
                         "left-out", "%s: the tensors nested under '%.100s' were left out",
                         torch->path, left_out);
}

// A tensor that was saved alone takes the name of its file.
static bool add_bare_tensor(archive *torch, const tg_pickled *value, tg_error *err) {
    const char *file_name = tg_path_name(torch->path);
    const char *dot = strrchr(file_name, '.');
    size_t length = dot && dot > file_name ? (size_t)(dot - file_name) : strlen(file_name);
    const char *name = tg_utf8_valid(file_name, length)
                           ? tg_arena_text(&torch->scratch, file_name, length, err)
                           : "tensor";
    return name && add_tensor(torch, name, value, err);
}

static bool add_saved_object(archive *torch, const tg_pickled *root, tg_error *err) {
    if (tg_is_torch_tensor(root))
        return add_bare_tensor(torch, root, err);
    const tg_pickled *class = root->kind == TG_PICKLED_OBJECT ? root->callee : NULL;
    if (entry_count(root) == 0 && class && class->kind == TG_PICKLED_GLOBAL &&
        !tg_starts_with(class->text, "collections."))
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: it holds a Python object (%s), not a dictionary of tensors; save the "
                       "model's state_dict() instead",
                       torch->path, class->text);
    const tg_pickled *weights = find_weights(torch, root, err);
    return weights && add_entries(torch, weights, err);
}

static bool read_archive(archive *torch, tg_error *err) {
    if (!tg_zip_open(&torch->scratch, torch->reading->header.file, &torch->zip, err) ||
        !find_folder(torch, err) || !check_byte_order(torch, err))
        return false;
    size_t size;
    const uint8_t *pickle = load_member(torch, find_member(torch, "", PICKLE_NAME), &size, err);
    const tg_pickled *root =
        pickle ? tg_pickle_parse(&torch->scratch, pickle, size, torch->path, err) : NULL;
    if (!root)
        return false;
    torch->storages = TG_NEW(&torch->scratch, tg_storage *, torch->zip.members.count, err);
    torch->cache = torch->storages ? tg_storage_cache_new(torch->reading->arena, err) : NULL;
    return torch->cache && add_saved_object(torch, root, err);
}

static bool read_pytorch(tg_reading *reading, tg_error *err) {
    archive torch = {.reading = reading, .path = reading->header.file->path};
    bool ok = read_archive(&torch, err);
    tg_arena_free(&torch.scratch);
    return ok;
}

const tg_container_reader tg_pytorch_reader = {"pytorch", recognises, read_pytorch};
