#include "policy/keys/needed.h"

#include "base/pattern.h"
#include "base/text.h"
#include "read/quantized/scheme.h"

#include <string.h>

// The length of "llama" in "llama.block_count", and of "acestep" in "acestep-dit".
static size_t first_word(const char *text) {
    return strcspn(text, ".-");
}

static bool same_first_word(const char *a, const char *b) {
    return first_word(a) == first_word(b) && strncmp(a, b, first_word(a)) == 0;
}

tg_key_need tg_key_need_of(const char *key, const char *architecture) {
    // ComfyUI builds some models from "config", and transformers refuses a file without "format".
    static const char needed[] = "{" TG_KEY_ARCHITECTURE "," TG_KEY_OWN_PREFIX
                                 "*,general.type,adapter.*,tokenizer.ggml.*,config,format}";
    static const char transforms[] =
        "{" TG_KEY_TRANSFORMS "," TG_KEY_INTERLEAVED "*," TG_KEY_ADDED "*}";
    if (tg_gguf_key_is_storage(key) || tg_glob_matches(transforms, key))
        return TG_KEY_DESCRIBES_BYTES;
    bool hyperparameter = architecture && strchr(key, '.') && same_first_word(key, architecture);
    return hyperparameter || tg_glob_matches(needed, key) ? TG_KEY_NEEDED : TG_KEY_OPTIONAL;
}

bool tg_key_is_meant(const char *key, const char *pattern) {
    // "general.*" is about the name, the licence and the like.
    if (tg_starts_with(key, "general."))
        return strcmp(key, pattern) == 0;
    return strncmp(key, pattern, first_word(key)) == 0;
}
