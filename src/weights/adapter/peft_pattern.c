#include "weights/adapter/peft_pattern.h"

#include "base/text.h"

#include <string.h>

enum {
    // A repeated digit is written out this many times, which is enough for the number of any block.
    MOST_DIGITS = 4,
    MOST_NESTED_GROUPS = 8,
};

static bool is_plain(char c) {
    return c != '\0' && strchr("\\^$.|?*+()[]{},", c) == NULL;
}

// A class of plain characters and ranges, after its '['.
static bool translate_class(const char **next, tg_buffer *glob) {
    const char *separator = "{";
    while (is_plain(**next)) {
        unsigned char first = (unsigned char)*(*next)++, last = first;
        if (**next == '-' && is_plain((*next)[1])) {
            last = (unsigned char)(*next)[1];
            *next += 2;
        }
        for (unsigned c = first; c <= last; c++, separator = ",") {
            if (c > '~' || !is_plain((char)c))
                return false;
            tg_buffer_format(glob, "%s%c", separator, c);
        }
    }
    tg_buffer_text(glob, "}");
    return *separator == ',' && *(*next)++ == ']';
}

static bool translate_choices(const char **next, unsigned depth, tg_buffer *glob);

static bool translate_atom(const char **next, unsigned depth, tg_buffer *glob) {
    char c = *(*next)++;
    if (c == '[')
        return translate_class(next, glob);
    if (c == '(') {
        *next += tg_starts_with(*next, "?:") ? 2 : 0;
        return depth < MOST_NESTED_GROUPS && translate_choices(next, depth + 1, glob) &&
               *(*next)++ == ')';
    }
    if (c == '\\') {
        c = *(*next)++;
        const char *digits = "0-9]";
        if (c == 'd')
            return translate_class(&digits, glob);
        tg_buffer_append(glob, &c, 1);
        return c == '.' || c == '-' || c == '_';
    }
    tg_buffer_append(glob, c == '.' ? "?" : &c, 1);
    return c == '.' || is_plain(c);
}

// `atom` is a glob. Only any character and digits can be repeated.
static bool repeat(const char *atom, char quantifier, tg_buffer *glob) {
    if (quantifier == '?') {
        tg_buffer_format(glob, "{,%s}", atom);
        return true;
    }
    tg_buffer_text(glob, quantifier == '*' ? "" : atom);
    if (quantifier == '\0')
        return true;
    if (strcmp(atom, "?") == 0) {
        tg_buffer_text(glob, "*");
        return true;
    }
    for (int i = quantifier == '+'; i < MOST_DIGITS; i++)
        tg_buffer_format(glob, "{,%s}", atom);
    return atom[strspn(atom, "{,}0123456789")] == '\0';
}

static bool translate_sequence(const char **next, unsigned depth, tg_buffer *glob) {
    bool ok = true;
    while (ok && strchr("|)$", **next) == NULL) {
        tg_buffer atom = {0};
        char quantifier = '\0';
        ok = translate_atom(next, depth, &atom);
        if (ok && **next != '\0' && strchr("?*+", **next))
            quantifier = *(*next)++;
        glob->failed |= atom.failed;
        ok = ok && !atom.failed && repeat(atom.bytes, quantifier, glob);
        tg_buffer_free(&atom);
    }
    return ok;
}

// At depth 0, each choice may be anchored.
static bool translate_choices(const char **next, unsigned depth, tg_buffer *glob) {
    for (const char *separator = "{";; separator = ",", ++*next) {
        tg_buffer_text(glob, separator);
        if (depth == 0 && **next == '^')
            ++*next;
        else if (depth == 0)
            tg_buffer_text(glob, "{,*.}");
        if (!translate_sequence(next, depth, glob))
            return false;
        *next += depth == 0 && **next == '$';
        if (**next != '|')
            break;
    }
    tg_buffer_text(glob, "}");
    return true;
}

bool tg_peft_pattern_to_glob(const char *expression, tg_buffer *glob) {
    return translate_choices(&expression, 0, glob) && *expression == '\0';
}
