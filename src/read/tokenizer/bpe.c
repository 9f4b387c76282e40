// Reads a byte-pair vocabulary from vocab.json and merges.txt.
#include "base/text.h"
#include "read/json/parse.h"
#include "read/tokenizer/vocabulary.h"
#include "tensor/array.h"

#include <stdlib.h>
#include <string.h>

// A cJSON tree of the vocabulary would be most of togguf's memory, so it is read token by token.
typedef struct {
    tg_arena *arena;
    const char *path;
    size_t count;
    const char **by_id;
    const char *pending; // the key whose id comes next
} vocabulary;

static bool fail_vocabulary(const vocabulary *v, tg_error *err) {
    return tg_fail(err, TG_ERROR_MALFORMED,
                   "%s: it must be a JSON object in UTF-8 that gives each token an id of its own, "
                   "counted from 0; download it again",
                   v->path);
}

static bool count_key(void *count, tg_json_token token, tg_error *err) {
    (void)err;
    *(size_t *)count += token.kind == TG_JSON_KEY;
    return true;
}

static bool take_token(void *context, tg_json_token token, tg_error *err) {
    vocabulary *v = context;
    if (token.kind == TG_JSON_KEY) {
        v->pending = tg_json_token_string(v->arena, token, err);
        return v->pending != NULL;
    }
    if (token.kind == TG_JSON_PUNCTUATION && *token.text != '[' &&
        !(*token.text == '{' && v->pending))
        return true;
    char *end = NULL;
    uint64_t id = token.kind == TG_JSON_NUMBER ? strtoull(token.text, &end, 10) : 0;
    if (end != token.text + token.length || id >= v->count || v->by_id[id])
        return fail_vocabulary(v, err);
    v->by_id[id] = v->pending;
    v->pending = NULL;
    return true;
}

static bool set_tokens(tg_arena *arena, vocabulary *v, const char *text, size_t size,
                       tg_metadata *keys, tg_error *err) {
    if (!tg_json_scan(text, size, TG_JSON_STRICT, v->path, count_key, &v->count, err) ||
        v->count == 0)
        return fail_vocabulary(v, err);
    v->by_id = TG_NEW(v->arena, const char *, v->count, err);
    if (!v->by_id || !tg_json_scan(text, size, TG_JSON_STRICT, v->path, take_token, v, err))
        return false;
    tg_array tokens = tg_array_of(TG_VALUE_STRING);
    for (size_t id = 0; id < v->count; id++)
        tg_array_add_string(&tokens, v->by_id[id], strlen(v->by_id[id]));
    return tg_metadata_set_array(arena, keys, TG_KEY_TOKENS, &tokens, err);
}

static bool set_merges(tg_arena *arena, const char *path, const char *line, size_t size,
                       tg_metadata *keys, tg_error *err) {
    if (strlen(line) != size || !tg_utf8_valid(line, size))
        return tg_fail(err, TG_ERROR_MALFORMED, "%s: it is not UTF-8 text; download it again",
                       path);
    tg_array merges = tg_array_of(TG_VALUE_STRING);
    for (size_t length; *line; line += length + (line[length] != '\0')) {
        length = strcspn(line, "\r\n");
        if (length > 0 && !tg_starts_with(line, "#version"))
            tg_array_add_string(&merges, line, length);
    }
    return tg_metadata_set_array(arena, keys, TG_KEY_MERGES, &merges, err);
}

bool tg_vocabulary_from_bpe(tg_arena *arena, tg_source_log *log, const char *tokens,
                            const char *merges, tg_metadata *keys, tg_error *err) {
    tg_arena scratch = {0};
    size_t size = 0;
    const char *text =
        tg_source_load_text(&scratch, log, tokens, TG_MAX_TOKENIZER_BYTES, &size, err);
    bool ok =
        text && tg_metadata_set_string(arena, keys, TG_KEY_TOKENIZER_MODEL, "gpt2", err) &&
        set_tokens(arena, &(vocabulary){.arena = &scratch, .path = tokens}, text, size, keys, err);
    tg_arena_free(&scratch);
    text =
        ok ? tg_source_load_text(&scratch, log, merges, TG_MAX_TOKENIZER_BYTES, &size, err) : NULL;
    ok = text && set_merges(arena, merges, text, size, keys, err);
    tg_arena_free(&scratch);
    return ok;
}
