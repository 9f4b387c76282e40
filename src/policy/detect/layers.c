#include "policy/detect/layers.h"

#include "base/error.h"

#include <string.h>

const char *tg_find_block_number(const char *name) {
    for (const char *word = name; word; word = strchr(word, '.'), word = word ? word + 1 : NULL) {
        size_t digits = strspn(word, "0123456789");
        if (digits > 0 && word[digits] == '.')
            return word;
    }
    return NULL;
}

bool tg_counts_blocks(const char *name, const char *number) {
    static const char *const stacks[] = {"block.", "blocks.", "layer.", "layers."};
    for (size_t i = 0; i < TG_COUNT(stacks); i++) {
        size_t length = strlen(stacks[i]);
        if ((size_t)(number - name) >= length && strncmp(number - length, stacks[i], length) == 0)
            return true;
    }
    return false;
}

bool tg_is_in_numbered_block(const char *name) {
    const char *number = tg_find_block_number(name);
    return number && (strchr(strchr(number, '.') + 1, '.') || tg_counts_blocks(name, number));
}
