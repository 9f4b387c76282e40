#include "read/tokenizer/vocabulary.h"

#include "tensor/array.h"

static bool set_texts(tg_arena *arena, tg_metadata *keys, const char *key,
                      const tg_listed_tokens *tokens, tg_error *err) {
    tg_array texts = tg_array_of(TG_VALUE_STRING);
    for (size_t i = 0; i < tokens->count; i++)
        tg_array_add_string(&texts, tokens->items[i].text, tokens->items[i].size);
    return tg_metadata_set_array(arena, keys, key, &texts, err);
}

// `offset` is that of a field of 32 bits in a token.
static bool set_numbers(tg_arena *arena, tg_metadata *keys, const char *key, tg_value_type type,
                        const tg_listed_tokens *tokens, size_t offset, tg_error *err) {
    tg_array numbers = tg_array_of(type);
    for (size_t i = 0; i < tokens->count; i++)
        tg_array_add_32(&numbers,
                        (uint32_t)tg_load_le((const char *)&tokens->items[i] + offset, 4));
    return tg_metadata_set_array(arena, keys, key, &numbers, err);
}

bool tg_vocabulary_from_bpe(tg_arena *arena, tg_source_log *log, const char *tokens,
                            const char *merges, tg_metadata *keys, tg_error *err) {
    tg_arena scratch = {0};
    tg_listed_tokens listed, merged = {0};
    bool ok = tg_read_bpe_tokens(&scratch, log, tokens, &listed, err) &&
              tg_metadata_set_string(arena, keys, TG_KEY_TOKENIZER_MODEL, "gpt2", err) &&
              set_texts(arena, keys, TG_KEY_TOKENS, &listed, err);
    tg_arena_free(&scratch);
    ok = ok && tg_read_bpe_merges(&scratch, log, merges, &merged, err) &&
         set_texts(arena, keys, TG_KEY_MERGES, &merged, err);
    tg_arena_free(&scratch);
    return ok;
}

bool tg_vocabulary_from_sentencepiece(tg_arena *arena, const tg_raw_tensor *model,
                                      tg_metadata *keys, tg_error *err) {
    uint64_t size = tg_raw_size(model);
    if (size == 0 || size > TG_MAX_TOKENIZER_BYTES)
        return true;
    tg_arena scratch = {0};
    tg_listed_tokens listed = {0};
    uint8_t *bytes = TG_NEW(&scratch, uint8_t, (size_t)size, err);
    bool ok = bytes && tg_raw_read(model, 0, bytes, (size_t)size, err) &&
              tg_sentencepiece_read(&scratch, (tg_cursor){bytes, (size_t)size, false}, &listed,
                                    &(tg_sentencepiece_settings){0}, err);
    if (ok && listed.count > 0)
        ok = tg_metadata_set_string(arena, keys, TG_KEY_TOKENIZER_MODEL, "llama", err) &&
             set_texts(arena, keys, TG_KEY_TOKENS, &listed, err) &&
             set_numbers(arena, keys, TG_KEY_TOKEN_SCORES, TG_VALUE_F32, &listed,
                         offsetof(tg_listed_token, score), err) &&
             set_numbers(arena, keys, TG_KEY_TOKEN_TYPES, TG_VALUE_I32, &listed,
                         offsetof(tg_listed_token, type), err);
    tg_arena_free(&scratch);
    return ok;
}
