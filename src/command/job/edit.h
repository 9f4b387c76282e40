// Changing the keys of a GGUF file. Everything else is copied byte for byte, without being decoded.
#ifndef TG_COMMAND_JOB_EDIT_H
#define TG_COMMAND_JOB_EDIT_H

#include "command/options/settings.h"

// Set the first two fields and zero the rest.
typedef struct {
    const char *input;
    const tg_settings *settings;

    const char *output; // `input`, without --output
    uint64_t size;      // of the output
    tg_strings added, changed, removed;
    tg_notices notices;
    tg_output *file; // NULL after a dry run, and if the input is already what was asked for
} tg_edit;

// Writes and syncs the output, but does not yet give it its name. If `arena` is freed before
// tg_edit_commit, no file has changed.
bool tg_edit_write(tg_arena *arena, tg_edit *edit, const tg_pool *pool, tg_error *err);
bool tg_edit_commit(const tg_edit *edit, tg_error *err);

#endif
