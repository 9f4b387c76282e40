// The matcher tracks the set of positions in the glob that the name so far can have reached, so
// its time is the product of the two lengths at worst, whatever the pattern.
#include "base/pattern.h"

#include <stdint.h>
#include <string.h>

enum {
    LONGEST_PATTERN = 1023
};

typedef struct {
    const char *glob;
    size_t count;
    uint16_t positions[LONGEST_PATTERN + 1];
    uint64_t visited[(LONGEST_PATTERN + 1) / 64];
} position_set;

static void clear(position_set *set, const char *glob) {
    set->glob = glob;
    set->count = 0;
    memset(set->visited, 0, sizeof set->visited);
}

// The next of `stops` at this depth of braces, or the end of the glob.
static size_t find_outside_braces(const char *glob, size_t at, const char *stops) {
    for (size_t depth = 0; glob[at] && (depth > 0 || !strchr(stops, glob[at])); at++) {
        depth += glob[at] == '{';
        depth -= glob[at] == '}';
    }
    return at;
}

// Adds `at`, or the positions that it leads to without consuming a character.
static void add_position(position_set *set, size_t at) {
    const char *glob = set->glob;
    if (set->visited[at / 64] >> (at % 64) & 1)
        return;
    set->visited[at / 64] |= UINT64_C(1) << (at % 64);
    size_t group_end = glob[at] == ',' || glob[at] == '}' ? find_outside_braces(glob, at, "}") : 0;
    if (glob[at] == '{') {
        for (; glob[at] && glob[at] != '}'; at = find_outside_braces(glob, at + 1, ",}"))
            add_position(set, at + 1);
    } else if (group_end > 0 && glob[group_end] == '}') {
        add_position(set, group_end + 1);
    } else {
        set->positions[set->count++] = (uint16_t)at;
        if (glob[at] == '*')
            add_position(set, at + 1);
    }
}

// Most patterns start or end with plain text, which rules out most names at once.
static bool literal_ends_match(const char *glob, size_t length, const char *name) {
    if (strncmp(glob, name, strcspn(glob, "*?{")) != 0)
        return false;
    for (size_t left = strlen(name); length > 0; length--, left--) {
        char last = glob[length - 1];
        if (last == '*' || last == '?' || last == '}')
            break;
        if (left == 0 || name[left - 1] != last)
            return false;
    }
    return true;
}

bool tg_glob_matches(const char *glob, const char *name) {
    size_t length = strlen(glob);
    if (length > LONGEST_PATTERN || !literal_ends_match(glob, length, name))
        return false;
    position_set sets[2], *now = &sets[0], *next = &sets[1];
    clear(now, glob);
    add_position(now, 0);
    for (; *name && now->count > 0; name++) {
        bool character_ends = (name[1] & 0xC0) != 0x80;
        clear(next, glob);
        for (size_t i = 0; i < now->count; i++) {
            size_t at = now->positions[i];
            if (glob[at] == '*' || (glob[at] == '?' && !character_ends))
                add_position(next, at);
            else if (glob[at] == '?' || glob[at] == *name)
                add_position(next, at + 1);
        }
        position_set *previous = now;
        now = next;
        next = previous;
    }
    return now->visited[length / 64] >> (length % 64) & 1;
}

bool tg_pattern_matches(const char *pattern, const char *name) {
    return strpbrk(pattern, "*?{") ? tg_glob_matches(pattern, name) : strstr(name, pattern) != NULL;
}

const char *tg_pattern_problem(const char *pattern) {
    if (*pattern == '\0')
        return "it is empty";
    if (strlen(pattern) > LONGEST_PATTERN)
        return "it is longer than 1023 bytes";
    size_t depth = 0;
    for (; *pattern; pattern++) {
        if (*pattern == '}' && depth == 0)
            return "it has a '}' with no '{'";
        depth += *pattern == '{';
        depth -= *pattern == '}';
    }
    return depth > 0 ? "it has a '{' with no '}'" : NULL;
}
