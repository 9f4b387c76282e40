#include "read/tokenizer/tokenizer.h"

#include "base/text.h"
#include "os/path.h"
#include "read/tokenizer/reader.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_TOKENS = 1 << 22 // Gemma 3 has 262,144
};

// The first of these that is there is read, as in transformers.
static const struct {
    const char *name;
    bool (*read)(tg_tokenizer_reader *r);
} vocabulary_files[] = {
    {"tokenizer.json", tg_read_tokenizer_json},
    {"tokenizer.model", tg_read_sentencepiece_model},
    {"spiece.model", tg_read_sentencepiece_model},
    {"vocab.json", tg_read_vocab_json},
};

// A diffusers pipeline keeps the tokenizer of text_encoder_2/ in tokenizer_2/.
static const char *find_folder(const tg_tokenizer_reader *r, const tg_checkpoint *checkpoint) {
    static const char encoder[] = "text_encoder";
    const char *own = r->model_folder;
    if (!tg_starts_with(checkpoint->folder_name, encoder))
        return own;
    const char *other = tg_arena_format(r->scratch, r->err, "%s../tokenizer%s", own,
                                        checkpoint->folder_name + strlen(encoder));
    return !other || tg_source_probe(other) == TG_PATH_FOLDER ? other : own;
}

static bool read_vocabulary(tg_tokenizer_reader *r, const char *model_path) {
    for (size_t i = 0; i < TG_COUNT(vocabulary_files); i++) {
        if (!tg_find_tokenizer_file(r, vocabulary_files[i].name, &r->path))
            return false;
        if (r->path)
            return vocabulary_files[i].read(r);
    }
    return tg_fail(r->err, TG_ERROR_DONOR,
                   "%s: llama.cpp needs the model's tokenizer; put its tokenizer.json or "
                   "tokenizer.model, and its tokenizer_config.json, beside the weights, or pass "
                   "--donor with a llama.cpp GGUF file of the same model",
                   model_path);
}

static bool set_names(const tg_tokenizer_reader *r) {
    static const char *const models[] = {
        [TG_BYTE_LEVEL_BPE] = "gpt2", [TG_SENTENCEPIECE_STYLE_BPE] = "llama", [TG_UNIGRAM] = "t5"};
    return tg_metadata_set_string(r->arena, r->keys, TG_KEY_TOKENIZER_MODEL, models[r->algorithm],
                                  r->err) &&
           (tg_metadata_find(r->keys, TG_KEY_PRE_TOKENIZER) ||
            tg_metadata_set_string(r->arena, r->keys, TG_KEY_PRE_TOKENIZER, "default", r->err));
}

bool tg_tokenizer_is_in(tg_arena *arena, const char *folder, bool *found, tg_error *err) {
    *found = false;
    for (size_t i = 0; !*found && i < TG_COUNT(vocabulary_files); i++) {
        const char *path = tg_path_join(arena, folder, vocabulary_files[i].name, err);
        if (!path)
            return false;
        *found = tg_source_probe(path) == TG_PATH_FILE;
    }
    return true;
}

bool tg_tokenizer_load_templates(tg_arena *arena, const tg_checkpoint *checkpoint,
                                 const char *folder, tg_metadata *keys, tg_error *err) {
    tg_arena scratch = {0};
    tg_tokenizer_reader r = {.arena = arena,
                             .scratch = &scratch,
                             .log = checkpoint->log,
                             .folder = folder,
                             .keys = keys,
                             .err = err};
    bool ok = tg_load_tokenizer_object(&r, "tokenizer_config.json", &r.config) &&
              tg_set_chat_templates(&r);
    tg_arena_free(&scratch);
    return ok;
}

bool tg_tokenizer_load(tg_arena *arena, const tg_checkpoint *checkpoint,
                       const tg_tokenizer_request *request, tg_metadata *keys, tg_notices *notices,
                       tg_error *err) {
    uint64_t embedding_rows = request->embedding_rows;
    if (embedding_rows > MOST_TOKENS)
        return tg_fail(err, TG_ERROR_LIMIT,
                       "%s: its embedding has %" PRIu64 " rows, past the limit of %d tokens; check "
                       "that it is a language model",
                       checkpoint->path, embedding_rows, MOST_TOKENS);
    tg_arena scratch = {0};
    tg_tokenizer_reader r = {.arena = arena,
                             .scratch = &scratch,
                             .log = checkpoint->log,
                             .adapter_folder = request->adapter_folder,
                             .generates_text = request->generates_text,
                             .keys = keys,
                             .notices = notices,
                             .err = err,
                             .rows = (size_t)embedding_rows,
                             .merges = tg_array_of(TG_VALUE_STRING)};
    for (size_t role = 0; role < TG_ROLE_COUNT; role++)
        r.roles[role] = r.default_roles[role] = TG_NOT_FOUND;
    r.tokens = TG_NEW(&scratch, tg_token, r.rows, err);
    r.model_folder = tg_path_beside(&scratch, checkpoint->headers.items[0].file->path, "", err);
    r.folder = r.tokens && r.model_folder ? find_folder(&r, checkpoint) : NULL;
    bool ok = r.folder && tg_load_tokenizer_object(&r, "tokenizer_config.json", &r.config) &&
              read_vocabulary(&r, checkpoint->path) && set_names(&r) && tg_set_special_keys(&r) &&
              tg_mark_markers(&r) && tg_set_token_keys(&r) && tg_set_chat_templates(&r);
    tg_buffer_free(&r.merges.bytes);
    tg_arena_free(&scratch);
    return ok;
}
