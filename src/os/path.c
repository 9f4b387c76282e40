#include "os/path.h"

#include "base/text.h"

#include <string.h>

#ifdef _WIN32
bool tg_path_is_separator(char c) {
    return c == '/' || c == '\\';
}

static size_t drive_length(const char *path) {
    return path[0] && path[1] == ':' ? 2 : 0;
}
#else
bool tg_path_is_separator(char c) {
    return c == '/';
}

static size_t drive_length(const char *path) {
    (void)path;
    return 0;
}
#endif

bool tg_path_is_absolute(const char *path) {
    return drive_length(path) > 0 || tg_path_is_separator(path[0]);
}

bool tg_path_is_address(const char *path) {
    size_t scheme = strcspn(path, ":/\\.");
    return scheme > 1 && tg_starts_with(path + scheme, "://"); // one letter is a drive
}

const char *tg_path_name(const char *path) {
    const char *name = path + drive_length(path);
    for (const char *at = name; *at; at++)
        if (tg_path_is_separator(*at))
            name = at + 1;
    return name;
}

char *tg_path_trim(tg_arena *arena, const char *path, tg_error *err) {
    size_t length = strlen(path);
    while (length > drive_length(path) + 1 && tg_path_is_separator(path[length - 1]))
        length--;
    return tg_arena_text(arena, path, length, err);
}

char *tg_path_join(tg_arena *arena, const char *folder, const char *name, tg_error *err) {
    return tg_arena_format(arena, err, "%s%s%s", folder, *tg_path_name(folder) ? "/" : "", name);
}

char *tg_path_beside(tg_arena *arena, const char *path, const char *name, tg_error *err) {
    return tg_arena_format(arena, err, "%.*s%s", (int)(tg_path_name(path) - path), path, name);
}
