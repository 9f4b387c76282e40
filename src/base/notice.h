// What togguf tells the user about a model or a file. Unlike a tg_error, a notice does not stop the
// code that finds it: a command gathers them, and then tg_notices_judge decides.
#ifndef TG_BASE_NOTICE_H
#define TG_BASE_NOTICE_H

#include "base/arena.h"

typedef enum {
    TG_NOTE,    // togguf made a choice, and the result is correct
    TG_WARNING, // the result may not be what the user wants; fails a run under --strict
    TG_REFUSAL, // the file is wrong, or would be; "error" in JSON
} tg_notice_level;

typedef enum {
#define TG_NOTICE(name, code, level, meaning) TG_NOTICE_##name,
#include "base/notice_table.h"
#undef TG_NOTICE
    TG_NOTICE_KIND_COUNT
} tg_notice_kind;

typedef struct {
    const char *code;
    tg_notice_level level;
    const char *meaning;
} tg_notice_facts;

const tg_notice_facts *tg_notice_of(tg_notice_kind kind);

// "note", "warning" or "error".
const char *tg_notice_level_name(tg_notice_level level);

typedef struct {
    tg_notice_kind kind;
    tg_notice_level level; // that of its kind, unless tg_notices_judge has lowered it
    const char *message;
} tg_notice;

// Zeroed, it is empty.
typedef TG_LIST(tg_notice) tg_notices;

bool tg_notice_add(tg_arena *arena, tg_notices *notices, tg_error *err, tg_notice_kind kind,
                   const char *format, ...) TG_PRINTF(5, 6);

// Copies the notices of `more` that `notices` does not already hold.
bool tg_notices_merge(tg_arena *arena, tg_notices *notices, const tg_notices *more, tg_error *err);

bool tg_notices_have(const tg_notices *notices, tg_notice_kind kind);

// What --strict and --allow ask for. Zeroed, it stops at refusals only.
typedef struct {
    bool strict;
    bool allowed[TG_NOTICE_KIND_COUNT];
} tg_gate;

// Turns the refusals that the gate allows into warnings. Fails if a refusal is left, with
// `refusal_code`, or else if --strict forbids a warning. The message says that `path` is
// `outcome`, such as "not converted", gives the notices at fault, and names their codes.
bool tg_notices_judge(tg_notices *notices, const tg_gate *gate, tg_error_code refusal_code,
                      const char *path, const char *outcome, tg_error *err);

#endif
