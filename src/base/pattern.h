// Patterns over tensor names.
#ifndef TG_BASE_PATTERN_H
#define TG_BASE_PATTERN_H

#include <stdbool.h>

// Whether the whole of `name` matches the glob: `*` is any run of characters, `?` any one, and
// `{a,b}` either alternative.
bool tg_glob_matches(const char *glob, const char *name);

// A user's pattern: a glob if it has a wildcard, else a substring.
bool tg_pattern_matches(const char *pattern, const char *name);

// What is wrong with a pattern, such as an unclosed brace, or NULL if it is valid. Pass only valid
// patterns to the functions above.
const char *tg_pattern_problem(const char *pattern);

#endif
