#include "base/name_list.h"

#include <stdio.h>
#include <string.h>

enum {
    LONGEST_NAME = 160
};

void tg_name_list_add(tg_name_list *list, const char *name) {
    if (list->count < TG_NAMES_SHOWN)
        list->names[list->count] = name;
    list->count++;
}

// A longer name is cut between two characters.
static int shown_length(const char *name) {
    size_t length = strlen(name);
    if (length > LONGEST_NAME)
        for (length = LONGEST_NAME; length > 0 && (name[length] & 0xC0) == 0x80;)
            length--;
    return (int)length;
}

tg_name_list_text tg_format_names(const tg_name_list *list) {
    tg_name_list_text result;
    char *next = result.text, *end = result.text + sizeof result.text;
    if (list->count == 1)
        next += snprintf(next, (size_t)(end - next), "tensor ");
    else
        next += snprintf(next, (size_t)(end - next), "%zu tensors (", list->count);
    for (size_t i = 0; i < list->count && i < TG_NAMES_SHOWN; i++)
        next += snprintf(next, (size_t)(end - next), "%s'%.*s'", i > 0 ? ", " : "",
                         shown_length(list->names[i]), list->names[i]);
    if (list->count != 1)
        (void)snprintf(next, (size_t)(end - next), "%s)",
                       list->count > TG_NAMES_SHOWN ? ", ..." : "");
    return result;
}
