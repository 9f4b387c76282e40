// The keys without which a file does not load, or is read wrongly.
#ifndef TG_POLICY_KEYS_NEEDED_H
#define TG_POLICY_KEYS_NEEDED_H

#include <stdbool.h>

typedef enum {
    TG_KEY_OPTIONAL,
    TG_KEY_NEEDED,          // a loader reads it, or togguf does to verify the file
    TG_KEY_DESCRIBES_BYTES, // without it the tensors would be misread, perhaps with no error
} tg_key_need;

// `architecture` is the file's, or NULL.
tg_key_need tg_key_need_of(const char *key, const char *architecture);

// Whether a pattern that matches a needed key is about that key, as "tokenizer.*" is and "*" is
// not.
bool tg_key_is_meant(const char *key, const char *pattern);

#endif
