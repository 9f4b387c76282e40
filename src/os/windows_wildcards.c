// Expands `*` and `?` in any part of a path, as a Unix shell would but ignoring case. The system's
// own matching also tries each file's hidden short name, so that `*1*` would find nearly anything.
#include "base/text.h"
#include "os/console.h"
#include "os/file.h"
#include "os/path.h"
#include "os/windows_base.h"

#include <string.h>

static bool same_letter(wchar_t a, wchar_t b) {
    return CompareStringOrdinal(&a, 1, &b, 1, TRUE) == CSTR_EQUAL;
}

static bool wide_matches(const wchar_t *pattern, const wchar_t *name) {
    const wchar_t *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == L'*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == L'?' || same_letter(*pattern, *name)) {
            name += *pattern++ == L'?' && IS_SURROGATE_PAIR(name[0], name[1]) ? 2 : 1;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (*pattern == L'*')
        pattern++;
    return *pattern == L'\0';
}

static bool matches(const char *pattern, size_t pattern_size, const char *name) {
    wchar_t wide_pattern[MAX_PATH + 1] = {0}, wide_name[MAX_PATH + 1] = {0};
    return (name[0] != '.' || pattern[0] == '.') &&
           MultiByteToWideChar(CP_UTF8, 0, pattern, (int)pattern_size, wide_pattern, MAX_PATH) &&
           MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH) &&
           wide_matches(wide_pattern, wide_name);
}

// The question mark of a leading \\?\ is not a wildcard.
static const char *first_wildcard(const char *path) {
    bool prefixed = tg_starts_with(path, "\\\\?\\") || tg_starts_with(path, "//?/");
    return strpbrk(prefixed ? path + 4 : path, "*?");
}

static bool add_matches(tg_arena *arena, const char *path, tg_strings *paths, tg_error *err) {
    const char *wildcard = first_wildcard(path);
    if (!wildcard)
        return tg_path_probe(path) == TG_PATH_MISSING || tg_strings_add(arena, paths, path, err);

    // The path is FOLDER PATTERN REST, where PATTERN is the first name that has a wildcard.
    const char *rest = wildcard + strcspn(wildcard, "/\\");
    char *folder = tg_arena_text(arena, path, (size_t)(rest - path), err);
    if (!folder)
        return false;
    const char *pattern = path + (tg_path_name(folder) - folder);
    folder[pattern - path] = '\0';

    tg_strings names = {0};
    // As in a shell, a folder that can't be listed holds no matches.
    if (!tg_folder_list(arena, folder, &names, err))
        return err->code != TG_ERROR_MEMORY;
    for (size_t i = 0; i < names.count; i++) {
        // Wine can list a name with a wildcard in it, which would be expanded without end.
        if (strpbrk(names.items[i], "*?") ||
            !matches(pattern, (size_t)(rest - pattern), names.items[i]))
            continue;
        const char *match = tg_arena_format(arena, err, "%s%s%s", folder, names.items[i], rest);
        if (!match || !add_matches(arena, match, paths, err))
            return false;
    }
    return true;
}

bool tg_console_expand(tg_arena *arena, const char *argument, tg_strings *paths, tg_error *err) {
    size_t before = paths->count;
    if (first_wildcard(argument) && !add_matches(arena, argument, paths, err))
        return false;
    return paths->count > before || tg_strings_add(arena, paths, argument, err);
}
