#include "base/notice.h"

#include <stdio.h>
#include <string.h>

const tg_notice_facts *tg_notice_of(tg_notice_kind kind) {
    static const tg_notice_facts table[TG_NOTICE_KIND_COUNT] = {
#define TG_NOTICE(name, code, level, meaning) {code, level, meaning},
#include "base/notice_table.h"
#undef TG_NOTICE
    };
    return &table[kind];
}

const char *tg_notice_level_name(tg_notice_level level) {
    static const char *const names[] = {
        [TG_NOTE] = "note", [TG_WARNING] = "warning", [TG_REFUSAL] = "error"};
    return names[level];
}

bool tg_notice_add(tg_arena *arena, tg_notices *notices, tg_error *err, tg_notice_kind kind,
                   const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = tg_arena_vformat(arena, err, format, arguments);
    va_end(arguments);
    tg_notice *notice = message ? TG_PUSH(arena, notices, err) : NULL;
    if (notice)
        *notice = (tg_notice){kind, tg_notice_of(kind)->level, message};
    return notice != NULL;
}

bool tg_notices_merge(tg_arena *arena, tg_notices *notices, const tg_notices *more, tg_error *err) {
    size_t earlier = notices->count;
    for (size_t i = 0; i < more->count; i++) {
        const tg_notice *notice = &more->items[i];
        bool duplicate = false;
        for (size_t j = 0; j < earlier && !duplicate; j++)
            duplicate = strcmp(notices->items[j].message, notice->message) == 0;
        if (!duplicate && !tg_notice_add(arena, notices, err, notice->kind, "%s", notice->message))
            return false;
    }
    return true;
}

bool tg_notices_have(const tg_notices *notices, tg_notice_kind kind) {
    for (size_t i = 0; i < notices->count; i++)
        if (notices->items[i].kind == kind)
            return true;
    return false;
}

// Adds the first notice of each kind at that level to the error, and then their codes.
static void list_faults(const tg_notices *notices, const tg_gate *gate, tg_notice_level level,
                        tg_error *err) {
    enum {
        LONGEST_CODES = 512
    };
    char remedy[LONGEST_CODES] = "To go on anyway, pass --allow";
    bool listed[TG_NOTICE_KIND_COUNT] = {0};
    char separator = ' ';
    for (size_t i = 0; i < notices->count; i++) {
        const tg_notice *notice = &notices->items[i];
        if (notice->level != level || gate->allowed[notice->kind] || listed[notice->kind])
            continue;
        listed[notice->kind] = true;
        if (strlen(err->message) + strlen(notice->message) < sizeof err->message - LONGEST_CODES)
            tg_error_add_line(err, notice->message);
        size_t length = strlen(remedy);
        (void)snprintf(remedy + length, sizeof remedy - length, "%c%s", separator,
                       tg_notice_of(notice->kind)->code);
        separator = ',';
    }
    tg_error_add_line(err, remedy);
}

bool tg_notices_judge(tg_notices *notices, const tg_gate *gate, tg_error_code refusal_code,
                      const char *path, const char *outcome, tg_error *err) {
    tg_notice_level worst = TG_NOTE;
    for (size_t i = 0; i < notices->count; i++) {
        tg_notice *notice = &notices->items[i];
        if (gate->allowed[notice->kind] && notice->level == TG_REFUSAL)
            notice->level = TG_WARNING;
        if (!gate->allowed[notice->kind] && notice->level > worst)
            worst = notice->level;
    }
    if (worst == TG_REFUSAL)
        tg_error_set(err, refusal_code, "%s: %s:", path, outcome);
    else if (worst == TG_WARNING && gate->strict)
        tg_error_set(err, TG_ERROR_STRICT, "%s: %s, because --strict allows no warning:", path,
                     outcome);
    else
        return true;
    list_faults(notices, gate, worst, err);
    return false;
}
