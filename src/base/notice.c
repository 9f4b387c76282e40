#include "base/notice.h"

#include <string.h>

bool tg_notice_add(tg_arena *arena, tg_notices *notices, tg_error *err, tg_notice_level level,
                   const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = tg_arena_vformat(arena, err, format, arguments);
    va_end(arguments);
    tg_notice *notice = message ? TG_PUSH(arena, notices, err) : NULL;
    if (notice)
        *notice = (tg_notice){level, code, message};
    return notice != NULL;
}

bool tg_notices_merge(tg_arena *arena, tg_notices *notices, const tg_notices *more, tg_error *err) {
    size_t earlier = notices->count;
    for (size_t i = 0; i < more->count; i++) {
        const tg_notice *notice = &more->items[i];
        bool duplicate = false;
        for (size_t j = 0; j < earlier && !duplicate; j++)
            duplicate = strcmp(notices->items[j].message, notice->message) == 0;
        if (!duplicate &&
            !tg_notice_add(arena, notices, err, notice->level, notice->code, "%s", notice->message))
            return false;
    }
    return true;
}

const tg_notice *tg_notices_first(const tg_notices *notices, tg_notice_level level) {
    for (size_t i = 0; i < notices->count; i++)
        if (notices->items[i].level >= level)
            return &notices->items[i];
    return NULL;
}
