// Taking paths apart and joining them, by their text alone. Links are never resolved, since a
// Hugging Face snapshot links each file to a blob that has no useful name or neighbours.
#ifndef TG_OS_PATH_H
#define TG_OS_PATH_H

#include "base/arena.h"

bool tg_path_is_separator(char c);
bool tg_path_is_absolute(const char *path);
// Whether it starts with a scheme, such as "https://". read/source/remote.h reads or refuses those.
bool tg_path_is_address(const char *path);

// The part after the last separator; empty if the path ends in one.
const char *tg_path_name(const char *path);

// The path without trailing separators. A root keeps its separator.
char *tg_path_trim(tg_arena *arena, const char *path, tg_error *err);

// `name` inside `folder`; just `name` if the folder is empty.
char *tg_path_join(tg_arena *arena, const char *folder, const char *name, tg_error *err);

// `name` in the folder that holds `path`.
char *tg_path_beside(tg_arena *arena, const char *path, const char *name, tg_error *err);

#endif
