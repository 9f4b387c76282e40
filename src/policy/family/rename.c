#include "policy/family/rename.h"

#include <stdlib.h>
#include <string.h>

static bool starts_name(const char *start, const char *name, tg_renaming *renaming) {
    const char *next = name;
    for (; *start; start++) {
        if (*start == '#') {
            renaming->number = next;
            renaming->number_length = (int)strspn(next, "0123456789");
            if (renaming->number_length == 0)
                return false;
            next += renaming->number_length;
        } else if (*start != *next++) {
            return false;
        }
    }
    bool at_dot = next > name && next[0] == '.' && next[1] != '\0';
    renaming->rest = next + at_dot;
    return at_dot || next == name || *next == '\0';
}

tg_renaming tg_renames_find(const tg_renames *renames, const char *name) {
    for (size_t i = 0; i < renames->count; i++) {
        const tg_rename *rule = &renames->items[i];
        for (size_t source = 0; source < rule->from.count; source++) {
            tg_renaming renaming = {.rule = rule, .source = source, .number = ""};
            if (starts_name(rule->from.items[source], name, &renaming))
                return renaming;
        }
    }
    return (tg_renaming){0};
}

const char *tg_renaming_format(tg_arena *arena, const tg_renaming *renaming, const char *prefix,
                               const char *start, tg_error *err) {
    size_t head = strcspn(start, "#");
    const char *tail = start + head + (start[head] == '#');
    const char *dot = *start && *renaming->rest ? "." : "";
    if (start == renaming->rule->to && renaming->rule->shift > 0)
        return tg_arena_format(arena, err, "%s%.*s%llu%s%s%s", prefix, (int)head, start,
                               strtoull(renaming->number, NULL, 10) + renaming->rule->shift, tail,
                               dot, renaming->rest);
    return tg_arena_format(arena, err, "%s%.*s%.*s%s%s%s", prefix, (int)head, start,
                           renaming->number_length, renaming->number, tail, dot, renaming->rest);
}
