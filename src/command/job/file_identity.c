#include "command/job/file_identity.h"

#include "os/file.h"
#include "os/path.h"

#include <string.h>

bool tg_file_set_add(tg_arena *arena, tg_file_set *set, const char *path, const char *label,
                     tg_error *err) {
    tg_file_id id;
    if (!tg_path_identify(path, &id) || tg_index_find(&set->index, id.text) != TG_NOT_FOUND)
        return true;
    const char *key = tg_arena_text(arena, id.text, strlen(id.text), err);
    return key &&
           tg_strings_add(arena, &set->labels, tg_arena_text(arena, label, strlen(label), err),
                          err) &&
           tg_index_put(arena, &set->index, key, set->labels.count - 1, err);
}

const char *tg_file_set_find(const tg_file_set *set, const char *path) {
    tg_file_id id;
    size_t position =
        tg_path_identify(path, &id) ? tg_index_find(&set->index, id.text) : TG_NOT_FOUND;
    return position == TG_NOT_FOUND ? NULL : set->labels.items[position];
}

// A folder that exists, and the names that lead on from it.
typedef struct {
    const char *folder;
    tg_strings names;
} place;

static const char *fold(tg_arena *arena, const char *name, tg_error *err) {
    size_t length = strlen(name);
    while (length > 0 && (name[length - 1] == '.' || name[length - 1] == ' '))
        length--;
    char *folded = tg_arena_text(arena, name, length, err);
    for (char *at = folded; at && *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    return folded;
}

// The system follows links and ".." as far as folders exist. Those that togguf will make are no
// links, so there ".." only takes a name back.
static bool find_place(tg_arena *arena, const char *path, place *found, tg_error *err) {
    if (*path == '\0' || tg_path_probe(path) == TG_PATH_FOLDER) {
        found->folder = path;
        return true;
    }
    const char *trimmed = tg_path_trim(arena, path, err);
    const char *parent = trimmed ? tg_path_beside(arena, trimmed, "", err) : NULL;
    if (!parent)
        return false;
    const char *name = tg_path_name(trimmed);
    if (*name == '\0') { // a drive that is not there
        found->folder = path;
        return true;
    }
    if (!find_place(arena, parent, found, err))
        return false;
    if (strcmp(name, ".") == 0)
        return true;
    if (found->names.count == 0) {
        const char *inner = tg_path_join(arena, found->folder, name, err);
        if (!inner || tg_path_probe(inner) == TG_PATH_FOLDER) {
            found->folder = inner;
            return inner != NULL;
        }
    } else if (strcmp(name, "..") == 0) {
        found->names.count--;
        return true;
    }
    return tg_strings_add(arena, &found->names, fold(arena, name, err), err);
}

const char *tg_place_key(tg_arena *arena, const char *path, tg_error *err) {
    place found = {0};
    if (!find_place(arena, path, &found, err))
        return NULL;
    tg_file_id id;
    const char *start =
        tg_path_identify(*found.folder ? found.folder : ".", &id) ? id.text : found.folder;
    const char *key = tg_arena_text(arena, start, strlen(start), err);
    for (size_t i = 0; key && i < found.names.count; i++)
        key = tg_arena_format(arena, err, "%s/%s", key, found.names.items[i]);
    return key;
}
