#include "weights/adapter/spelling.h"

#include <string.h>

char *tg_dotted(tg_arena *arena, const char *name, tg_error *err) {
    char *copy = name ? tg_arena_text(arena, name, strlen(name), err) : NULL;
    for (char *at = copy; at && (at = strchr(at, '_')) != NULL;)
        *at = '.';
    return copy;
}

bool tg_dotted_renames(tg_arena *arena, const tg_renames *rules, tg_renames *dotted,
                       tg_error *err) {
    for (size_t i = 0; i < rules->count; i++) {
        const tg_rename *rule = &rules->items[i];
        const char *to = tg_dotted(arena, rule->to, err);
        tg_rename *copy = to ? TG_PUSH(arena, dotted, err) : NULL;
        if (!copy)
            return false;
        *copy = (tg_rename){.to = to, .swap = rule->swap, .shift = rule->shift};
        for (size_t k = 0; k < rule->from.count; k++)
            if (!tg_strings_add(arena, &copy->from, tg_dotted(arena, rule->from.items[k], err),
                                err))
                return false;
    }
    return true;
}
