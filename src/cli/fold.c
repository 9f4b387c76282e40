#include "base/buffer.h"
#include "base/index.h"
#include "cli/print.h"

#include <string.h>

static const char digits[] = "0123456789*";

// The row, with every number in its name taken for the same.
static const char *make_key(tg_arena *arena, const cli_row *row, tg_error *err) {
    tg_buffer key = {0};
    for (const char *at = row->cells[0]; *at;) {
        size_t number = strspn(at, digits);
        tg_buffer_append(&key, number > 0 ? "*" : at, 1);
        at += number > 0 ? number : 1;
    }
    for (size_t i = 1; i < row->count; i++)
        tg_buffer_format(&key, "\n%s", row->cells[i]);
    return tg_buffer_finish(&key, arena, err);
}

// Puts a star for each number that `other` does not share.
static void star_differences(char *name, const char *other) {
    char *out = name;
    while (*name) {
        size_t ours = strspn(name, digits), theirs = strspn(other, digits);
        if (ours == 0)
            ours = theirs = 1;
        bool same = ours == theirs && strncmp(name, other, ours) == 0;
        memmove(out, same ? name : "*", same ? ours : 1);
        out += same ? ours : 1;
        name += ours;
        other += theirs;
    }
    *out = '\0';
}

static void add_to(cJSON *object, const char *key, double amount) {
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    if (member)
        cJSON_SetNumberHelper(member, member->valuedouble + amount);
}

void cli_fold_blocks(cJSON *items, void (*fill)(cli_row *row, const cJSON *item)) {
    tg_arena arena = {0};
    tg_error err;
    tg_index index = {0};
    TG_LIST(cJSON *) firsts = {0};
    for (cJSON *item = items ? items->child : NULL, *next; item; item = next) {
        next = item->next;
        cli_row row = {0};
        fill(&row, item);
        const char *key = make_key(&arena, &row, &err);
        size_t position = key ? tg_index_find(&index, key) : TG_NOT_FOUND;
        if (position < firsts.count) {
            cJSON *first = firsts.items[position];
            star_differences(cli_member(first, "name")->valuestring, cli_text(item, "name"));
            add_to(first, "count", 1);
            add_to(first, "bytes", cli_number(item, "bytes"));
            cJSON_Delete(cJSON_DetachItemViaPointer(items, item));
            continue;
        }
        cJSON **first = key ? TG_PUSH(&arena, &firsts, &err) : NULL;
        if (!first || !cJSON_AddNumberToObject(item, "count", 1) ||
            !tg_index_put(&arena, &index, key, firsts.count - 1, &err))
            break;
        *first = item;
    }
    tg_arena_free(&arena);
}
