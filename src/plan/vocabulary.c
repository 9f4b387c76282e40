// A tokenizer's vocabulary as GGUF metadata.
#include "base/buffer.h"
#include "base/bytes.h"
#include "base/text.h"
#include "plan/supplies.h"
#include "json/parse.h"

#include <string.h>

enum {
    LARGEST_FILE = 32 << 20,
    SLICE = 16 << 10,
};

// A GGUF array under construction.
typedef struct {
    tg_buffer bytes;
    uint64_t count;
} array;

static array array_of(tg_value_type type) {
    array made = {0};
    tg_buffer_le(&made.bytes, 4, type);
    tg_buffer_le(&made.bytes, 8, 0);
    return made;
}

static void add_string(array *strings, const void *text, size_t length) {
    tg_buffer_le(&strings->bytes, 8, length);
    tg_buffer_append(&strings->bytes, text, length);
    strings->count++;
}

static void add_word(array *words, uint32_t value) {
    tg_buffer_le(&words->bytes, 4, value);
    words->count++;
}

static bool set_array(tg_outliner *o, const char *key, array *values) {
    size_t size = values->bytes.size;
    char *bytes = tg_buffer_finish(&values->bytes, o->arena, o->err);
    if (!bytes)
        return false;
    tg_store_le(bytes + 4, 8, values->count);
    return tg_metadata_set(o->arena, &o->outline->metadata,
                           (tg_pair){key, TG_VALUE_ARRAY, bytes, size}, o->err);
}

static bool set_model(tg_outliner *o, const char *kind) {
    return tg_metadata_set_string(o->arena, &o->outline->metadata, TG_KEY_TOKENIZER_MODEL, kind,
                                  o->err);
}

// The length of the JSON text up to its first comma past `least` bytes that is not in a string.
static size_t slice_length(const char *text, size_t size, size_t least) {
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == ',' && !quoted && i >= least)
            return i;
        quoted ^= text[i] == '"';
        i += text[i] == '\\';
    }
    return size;
}

typedef struct {
    tg_arena *arena;
    const char *path;
    const char **by_id;
    size_t count;
} vocabulary;

static bool fail_vocabulary(const vocabulary *v, tg_error *err) {
    return tg_fail(err, TG_ERROR_MALFORMED,
                   "%s: it must be a JSON object in UTF-8 that gives each token an id of its own, "
                   "counted from 0; download it again",
                   v->path);
}

static bool add_tokens(vocabulary *v, const char *text, size_t size, tg_error *err) {
    tg_arena tree = {0};
    const cJSON *ids = tg_json_parse(&tree, text, size, TG_JSON_STRICT, v->path, err);
    bool ok = (ids && cJSON_IsObject(ids) && ids->child) ||
              ((ids || err->code != TG_ERROR_MEMORY) && fail_vocabulary(v, err));
    for (const cJSON *entry = ok ? ids->child : NULL; ok && entry; entry = entry->next) {
        uint64_t id = 0;
        ok = (tg_json_whole(entry, &id) && id < v->count && !v->by_id[id]) ||
             fail_vocabulary(v, err);
        if (ok)
            v->by_id[id] = tg_arena_text(v->arena, entry->string, strlen(entry->string), err);
        ok = ok && v->by_id[id];
    }
    tg_arena_free(&tree);
    return ok;
}

// A tree of the whole vocabulary would be most of togguf's memory, so it is parsed in slices: the
// comma at each cut serves as the closing brace of one object and the opening brace of the next.
static bool set_tokens(tg_outliner *o, tg_arena *scratch, const char *path) {
    size_t size;
    char *text = (char *)tg_source_load_text(scratch, o->model->checkpoint->log, path, LARGEST_FILE,
                                             &size, o->err);
    if (!text)
        return false;
    vocabulary v = {scratch, path, NULL, 0};
    for (size_t at = 0; at <= size; v.count++)
        at += slice_length(text + at, size - at, 0) + 1;
    if (!(v.by_id = TG_NEW(scratch, const char *, v.count, o->err)))
        return false;
    for (size_t at = 0, end = 0; end < size; at = end) {
        end = at + slice_length(text + at, size - at, SLICE);
        text[end] = '}';
        if (!add_tokens(&v, text + at, tg_min(end + 1, size) - at, o->err))
            return false;
        text[end] = '{';
    }
    if (size == 0)
        return fail_vocabulary(&v, o->err);
    array tokens = array_of(TG_VALUE_STRING);
    for (size_t id = 0; id < v.count && v.by_id[id]; id++)
        add_string(&tokens, v.by_id[id], strlen(v.by_id[id]));
    return set_array(o, TG_KEY_TOKENS, &tokens);
}

static bool set_merges(tg_outliner *o, tg_arena *scratch, const char *path) {
    size_t size;
    const char *line = (char *)tg_source_load_text(scratch, o->model->checkpoint->log, path,
                                                   LARGEST_FILE, &size, o->err);
    if (!line)
        return false;
    if (strlen(line) != size || !tg_utf8_valid(line, size))
        return tg_fail(o->err, TG_ERROR_MALFORMED, "%s: it is not UTF-8 text; download it again",
                       path);
    array merges = array_of(TG_VALUE_STRING);
    line += tg_starts_with(line, "\xEF\xBB\xBF") ? 3 : 0;
    for (size_t length; *line; line += length + (line[length] != '\0')) {
        length = strcspn(line, "\r\n");
        if (length > 0 && !tg_starts_with(line, "#version"))
            add_string(&merges, line, length);
    }
    return set_array(o, TG_KEY_MERGES, &merges);
}

bool tg_vocabulary_from_bpe_files(tg_outliner *o) {
    const char *tokens, *merges;
    if (!tg_find_beside(o, "vocab.json", &tokens) || !tg_find_beside(o, "merges.txt", &merges))
        return false;
    if (!tokens || !merges)
        return true;
    tg_arena scratch = {0};
    bool ok = set_model(o, "gpt2") && set_tokens(o, &scratch, tokens);
    tg_arena_free(&scratch);
    ok = ok && set_merges(o, &scratch, merges);
    tg_arena_free(&scratch);
    return ok;
}

// A SentencePiece model is a protocol buffer: a run of fields, each a tag and a value.
typedef struct {
    uint64_t number;
    uint64_t value;  // of a number
    tg_cursor bytes; // of a string or a message
} proto_field;

static uint64_t take_varint(tg_cursor *cursor) {
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; shift < 64 && (byte & 0x80); shift += 7) {
        byte = tg_cursor_le(cursor, 1);
        value |= (byte & 0x7F) << shift;
    }
    return value;
}

// False at the end of the message, or with `overrun` set if it is damaged.
static bool take_field(tg_cursor *cursor, proto_field *field) {
    enum {
        VARINT = 0,
        EIGHT_BYTES = 1,
        COUNTED = 2,
        FOUR_BYTES = 5
    };
    if (cursor->left == 0)
        return false;
    uint64_t tag = take_varint(cursor), kind = tag & 7;
    *field = (proto_field){.number = tag >> 3};
    if (kind == VARINT || kind == COUNTED)
        field->value = take_varint(cursor);
    else if (kind == EIGHT_BYTES || kind == FOUR_BYTES)
        field->value = tg_cursor_le(cursor, kind == FOUR_BYTES ? 4 : 8);
    else
        cursor->overrun = true;
    if (kind == COUNTED)
        field->bytes =
            (tg_cursor){tg_cursor_take(cursor, field->value), (size_t)field->value, false};
    cursor->overrun |= field->number == 0;
    return !cursor->overrun;
}

// GGUF numbers the kinds of token as SentencePiece does.
static bool add_piece(tg_cursor piece, array *tokens, array *scores, array *kinds) {
    enum {
        TEXT = 1,
        SCORE = 2,
        KIND = 3,
        NORMAL_KIND = 1
    };
    tg_cursor text = {(const uint8_t *)"", 0, false};
    uint32_t score_bits = 0, kind = NORMAL_KIND;
    for (proto_field field; take_field(&piece, &field);) {
        if (field.number == TEXT && field.bytes.next)
            text = field.bytes;
        else if (field.number == SCORE)
            score_bits = (uint32_t)field.value;
        else if (field.number == KIND)
            kind = (uint32_t)field.value;
    }
    add_string(tokens, text.next, text.left);
    add_word(scores, score_bits);
    add_word(kinds, kind);
    return !piece.overrun && tg_utf8_valid((const char *)text.next, text.left);
}

bool tg_vocabulary_from_sentencepiece(tg_outliner *o, const tg_raw_tensor *blob) {
    enum {
        PIECE = 1
    };
    uint64_t size = tg_raw_size(blob);
    if (size == 0 || size > LARGEST_FILE)
        return true;
    uint8_t *bytes = TG_NEW(o->scratch, uint8_t, (size_t)size, o->err);
    if (!bytes || !tg_raw_read(blob, 0, bytes, (size_t)size, o->err))
        return false;
    array tokens = array_of(TG_VALUE_STRING), scores = array_of(TG_VALUE_F32),
          kinds = array_of(TG_VALUE_I32);
    tg_cursor model = {bytes, (size_t)size, false};
    bool valid = true;
    for (proto_field field; valid && take_field(&model, &field);)
        valid = field.number != PIECE || add_piece(field.bytes, &tokens, &scores, &kinds);
    bool ok =
        !valid || model.overrun || tokens.count == 0 ||
        (set_model(o, "llama") && set_array(o, TG_KEY_TOKENS, &tokens) &&
         set_array(o, TG_KEY_TOKEN_SCORES, &scores) && set_array(o, TG_KEY_TOKEN_TYPES, &kinds));
    tg_buffer_free(&tokens.bytes);
    tg_buffer_free(&scores.bytes);
    tg_buffer_free(&kinds.bytes);
    return ok;
}
