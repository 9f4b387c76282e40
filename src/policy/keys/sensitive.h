// Recognising paths and secrets in text.
#ifndef TG_POLICY_KEYS_SENSITIVE_H
#define TG_POLICY_KEYS_SENSITIVE_H

#include <stdbool.h>
#include <stddef.h>

// "a local path", "a secret" or "a signed address" if one starts within the `size` bytes, which may
// be JSON, or else NULL. A NUL must follow somewhere after them.
const char *tg_find_sensitive_text(const char *text, size_t size);

// Whether the `length` bytes name something like a password or an API key.
bool tg_names_secret(const char *name, size_t length);

// A letter, a digit, '_', '-', '.' or a byte outside ASCII.
bool tg_is_in_name(char c);

#endif
