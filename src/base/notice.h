// Notes, warnings and verification errors for the user. Unlike a tg_error, they don't stop the run.
// A zeroed tg_notices is empty.
#ifndef TG_BASE_NOTICE_H
#define TG_BASE_NOTICE_H

#include "base/arena.h"

typedef enum {
    TG_NOTE,         // togguf made a choice, and the result is correct
    TG_WARNING,      // the result may not be what the user wants; fails a run under --strict
    TG_NOTICE_ERROR, // verification found the file unusable
} tg_notice_level;

typedef struct {
    tg_notice_level level;
    const char *code; // a short lower-case name that is listed in the docs and never changes
    const char *message;
} tg_notice;

typedef TG_LIST(tg_notice) tg_notices;

bool tg_notice_add(tg_arena *arena, tg_notices *notices, tg_error *err, tg_notice_level level,
                   const char *code, const char *format, ...) TG_PRINTF(6, 7);

// Copies the notices of `more` that `notices` does not already hold.
bool tg_notices_merge(tg_arena *arena, tg_notices *notices, const tg_notices *more, tg_error *err);

// The first notice of at least that level, or NULL.
const tg_notice *tg_notices_first(const tg_notices *notices, tg_notice_level level);

#endif
