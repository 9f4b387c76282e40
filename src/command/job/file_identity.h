// Telling whether two paths name one file, however they are spelled.
#ifndef TG_COMMAND_JOB_FILE_IDENTITY_H
#define TG_COMMAND_JOB_FILE_IDENTITY_H

#include "base/index.h"

// Files that exist. Zeroed, it is empty.
typedef struct {
    tg_strings labels;
    tg_index index; // from a file's tg_file_id to its label
} tg_file_set;

// Adds the file that `path` leads to, if there is one, with a copy of `label`.
bool tg_file_set_add(tg_arena *arena, tg_file_set *set, const char *path, const char *label,
                     tg_error *err);

// The label of the file that `path` leads to, or NULL if the set lacks it.
const char *tg_file_set_find(const tg_file_set *set, const char *path);

// The same text for every path at which one file would be created, whether or not it exists yet.
// Names that differ only in the case of ASCII letters or in trailing dots and spaces count as one
// on every system, so that a batch gives the same files on Windows and macOS as on Linux.
const char *tg_place_key(tg_arena *arena, const char *path, tg_error *err);

#endif
