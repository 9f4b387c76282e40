// Counts the tensors that a notice is about, and remembers a few to name. Zeroed, it is empty.
#ifndef TG_BASE_NAME_LIST_H
#define TG_BASE_NAME_LIST_H

#include <stddef.h>

enum {
    TG_NAMES_SHOWN = 4
};

typedef struct {
    size_t count;
    const char *names[TG_NAMES_SHOWN];
} tg_name_list;

void tg_name_list_add(tg_name_list *list, const char *name);

// "tensor 'a'", "2 tensors ('a', 'b')" or "9 tensors ('a', 'b', 'c', 'd', ...)".
typedef struct {
    char text[720];
} tg_name_list_text;
tg_name_list_text tg_format_names(const tg_name_list *list);

#endif
