// The steps that tokenizer.json declares around its model: the normalizer, the pre-tokenizer and
// the post-processor. llama.cpp reads none of them. It has fixed sequences, chosen by name or by
// flags, so each step is described as text and looked up in the tables here.
#include "base/text.h"
#include "read/tokenizer/reader.h"
#include "read/tokenizer/tokenizer.h"

#include <string.h>

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_START "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SPLIT_AS_GPT2                                                                              \
    "Split(/'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+|" SYMBOLS "|\\s+(?!\\S)|\\s+/)"
#define SPLIT_AS_GPT4(number)                                                                      \
    "Split(/" CONTRACTIONS "|" WORD_START "\\p{L}+|" number "|" SYMBOLS "[\\r\\n]*|" SPACES "/)"
#define SPLIT_BY_CASE(word_end, number)                                                            \
    "Split(/" WORD_START UPPER "*" LOWER "+" word_end "|" WORD_START UPPER "+" LOWER "*" word_end  \
    "|" number "|" SYMBOLS "[\\r\\n/]*|" SPACES "/)"

// The values of tokenizer.ggml.pre. A ByteLevel step follows the splits.
static const struct {
    const char *name;
    bool ignores_merges; // for a word that is a token as it stands
    const char *splits;
} byte_level[] = {
    {"gpt-2", false, SPLIT_AS_GPT2},
    {"smollm", false, "Digits, " SPLIT_AS_GPT2},
    {"llama-bpe", true, SPLIT_AS_GPT4("\\p{N}{1,3}")},
    {"smaug-bpe", false, SPLIT_AS_GPT4("\\p{N}{1,3}")},
    {"qwen2", false, SPLIT_AS_GPT4("\\p{N}")},
    {"qwen35", false,
     "Split(/" CONTRACTIONS "|" WORD_START "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+"
     "[\\r\\n]*|" SPACES "/)"},
    {"tekken", true, SPLIT_BY_CASE("", "\\p{N}")},
    {"gpt-4o", false, SPLIT_BY_CASE(CONTRACTIONS "?", "\\p{N}{1,3}")},
    {"deepseek-coder", false,
     "Split(/[\\r\\n]/), Split(/\\s?\\p{L}+/), Split(/\\s?\\p{P}+/), "
     "Split(/[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+/), Digits"},
};

enum {
    FOR_BPE = 1,
    FOR_UNIGRAM = 2,
    MARKS_SPACES = 4,
    ADDS_PREFIX = 8,
    JOINS_SPACES = 16,
    SPLITS_WORDS = 32,
    SPLITS_AT_NEWLINES = 64,
    MAPS_CHARACTERS = 128, // such as a newline, to a space
    FOR_BOTH = FOR_BPE | FOR_UNIGRAM,
};

// The steps of tokenizers that come from SentencePiece.
static const struct {
    const char *description;
    unsigned flags;
} sentencepiece_steps[] = {
    {"Prepend(" TG_SPACE_MARK ")", FOR_BOTH | ADDS_PREFIX},
    {"Replace(' ', '" TG_SPACE_MARK "')", FOR_BOTH | MARKS_SPACES},
    // Gemma's, which does nothing, since no space is left by then.
    {"Split(' ', MergedWithPrevious)", FOR_BPE},
    {"Metaspace", FOR_BOTH | MARKS_SPACES},
    {"Metaspace(prefix)", FOR_BOTH | MARKS_SPACES | ADDS_PREFIX},
    {"Metaspace(split)", FOR_BOTH | MARKS_SPACES | SPLITS_WORDS},
    {"Metaspace(prefix, split)", FOR_BOTH | MARKS_SPACES | ADDS_PREFIX | SPLITS_WORDS},
    {"Precompiled", FOR_UNIGRAM | MAPS_CHARACTERS},
    {"Strip", FOR_UNIGRAM | JOINS_SPACES},
    {"WhitespaceSplit", FOR_UNIGRAM | JOINS_SPACES | SPLITS_AT_NEWLINES},
    {"Replace(/ {2,}/, ' ')", FOR_UNIGRAM | JOINS_SPACES},
    {"Replace(/ {2,}/, '" TG_SPACE_MARK "')", FOR_UNIGRAM | JOINS_SPACES},
};

typedef TG_LIST(const cJSON *) step_list;

// Appends a step, or the members of a Sequence.
static bool flatten(const tg_tokenizer_reader *r, const cJSON *step, const char *members_key,
                    step_list *steps) {
    const cJSON *members = tg_json_member(step, members_key), *member;
    if (!members && step && !cJSON_IsNull(step)) {
        const cJSON **slot = TG_PUSH(r->scratch, steps, r->err);
        if (slot)
            *slot = step;
        return slot != NULL;
    }
    cJSON_ArrayForEach(member, members) {
        if (!flatten(r, member, members_key, steps))
            return false;
    }
    return true;
}

static bool is_type(const cJSON *step, const char *type) {
    return strcmp(tg_text_member(step, "type", ""), type) == 0;
}

// /regex/ or 'string'. Some files have line breaks where others have their escapes.
static void describe_pattern(tg_buffer *out, const cJSON *step) {
    const cJSON *pattern = tg_json_member(step, "pattern");
    const char *regex = tg_text_member(pattern, "Regex", NULL), *quote = regex ? "/" : "'";
    tg_buffer_text(out, quote);
    for (const char *c = regex ? regex : tg_text_member(pattern, "String", ""); *c; c++) {
        if (*c == '\r' || *c == '\n')
            tg_buffer_text(out, *c == '\r' ? "\\r" : "\\n");
        else
            tg_buffer_append(out, c, 1);
    }
    tg_buffer_text(out, quote);
}

static void describe_split(tg_buffer *out, const cJSON *step) {
    const char *behavior = tg_text_member(step, "behavior", "Isolated");
    bool inverted = tg_flag_member(step, "invert", false);
    // Removing all but the matches isolates them, if the pattern leaves no character unmatched.
    const char *regex = tg_text_member(tg_json_member(step, "pattern"), "Regex", "");
    bool isolates = strcmp(behavior, "Isolated") == 0 ||
                    (inverted && strcmp(behavior, "Removed") == 0 && tg_ends_with(regex, "|\\s+"));
    tg_buffer_text(out, "Split(");
    describe_pattern(out, step);
    if (!isolates)
        tg_buffer_format(out, ", %s%s", behavior, inverted ? ", inverted" : "");
    tg_buffer_text(out, ")");
}

static void describe_metaspace(tg_buffer *out, const cJSON *step) {
    const char *mark = tg_text_member(step, "replacement", TG_SPACE_MARK);
    bool prefix = tg_flag_member(step, "add_prefix_space", true) &&
                  strcmp(tg_text_member(step, "prepend_scheme", "always"), "never") != 0;
    bool split = tg_flag_member(step, "split", true);
    if (strcmp(mark, TG_SPACE_MARK) != 0)
        tg_buffer_format(out, "Metaspace('%s')", mark);
    else if (prefix)
        tg_buffer_text(out, split ? "Metaspace(prefix, split)" : "Metaspace(prefix)");
    else
        tg_buffer_text(out, split ? "Metaspace(split)" : "Metaspace");
}

// The step's type, with those of its settings that change the ids.
static void describe(tg_buffer *out, const cJSON *step) {
    if (is_type(step, "Split")) {
        describe_split(out, step);
    } else if (is_type(step, "Metaspace")) {
        describe_metaspace(out, step);
    } else if (is_type(step, "Replace")) {
        tg_buffer_text(out, "Replace(");
        describe_pattern(out, step);
        tg_buffer_format(out, ", '%s')", tg_text_member(step, "content", ""));
    } else if (is_type(step, "Prepend")) {
        tg_buffer_format(out, "Prepend(%s)", tg_text_member(step, "prepend", ""));
    } else if (is_type(step, "ByteLevel")) {
        tg_buffer_format(
            out, "%sByteLevel%s", tg_flag_member(step, "use_regex", true) ? SPLIT_AS_GPT2 ", " : "",
            tg_flag_member(step, "add_prefix_space", true) ? "(add_prefix_space)" : "");
    } else if (is_type(step, "Digits")) {
        tg_buffer_text(out, tg_flag_member(step, "individual_digits", false) ? "Digits"
                                                                             : "Digits(in runs)");
    } else {
        tg_buffer_text(out, tg_text_member(step, "type", "a step without a type"));
    }
}

static const char *describe_all(const tg_tokenizer_reader *r, const cJSON *const *steps,
                                size_t count) {
    tg_buffer out = {0};
    for (size_t i = 0; i < count; i++) {
        tg_buffer_text(&out, i > 0 ? ", " : "");
        describe(&out, steps[i]);
    }
    return tg_buffer_finish(&out, r->scratch, r->err);
}

static bool refuse_steps(const tg_tokenizer_reader *r, const char *description) {
    return tg_fail(r->err, TG_ERROR_UNSUPPORTED,
                   "%s: togguf does not know this normalizer or pre-tokenizer, and a wrong one "
                   "would damage every prompt: %.1500s; %sconvert the model with llama.cpp's "
                   "convert_hf_to_gguf.py, and give that GGUF to togguf to quantize",
                   r->path, *description ? description : "none",
                   r->algorithm == TG_BYTE_LEVEL_BPE
                       ? "if llama.cpp has a name for it, pass --set " TG_KEY_PRE_TOKENIZER
                         "=str:NAME, or else "
                       : "");
}

static bool choose_pre_tokenizer(const tg_tokenizer_reader *r, const step_list *steps,
                                 bool ignores_merges) {
    if (tg_metadata_find(r->keys, TG_KEY_PRE_TOKENIZER))
        return true;
    const char *description = describe_all(r, steps->items, steps->count), *splits = description;
    if (!description)
        return false;
    // llama.cpp has no normalizer for BPE. Nearly all text is in NFC already.
    if (tg_starts_with(splits, "NFC, "))
        splits += strlen("NFC, ");
    size_t found = TG_NOT_FOUND;
    for (size_t i = 0; i < TG_COUNT(byte_level); i++)
        if (tg_starts_with(splits, byte_level[i].splits) &&
            strcmp(splits + strlen(byte_level[i].splits), ", ByteLevel") == 0 &&
            (found == TG_NOT_FOUND || byte_level[i].ignores_merges == ignores_merges))
            found = i;
    if (found == TG_NOT_FOUND)
        return refuse_steps(r, description);
    return tg_metadata_set_string(r->arena, r->keys, TG_KEY_PRE_TOKENIZER, byte_level[found].name,
                                  r->err) &&
           (byte_level[found].ignores_merges == ignores_merges ||
            tg_warn_of_difference(r, "it has this pre-tokenizer only with the other value of "
                                     "'ignore_merges'"));
}

bool tg_set_charsmap(tg_tokenizer_reader *r, const void *bytes, size_t size) {
    // The size of a trie, the trie, and the replacements.
    if (size <= 4 || tg_load_le(bytes, 4) >= size - 4)
        return tg_fail_damaged(r, r->path, "its precompiled_charsmap is cut short");
    tg_array array = tg_array_of(TG_VALUE_U8);
    tg_buffer_append(&array.bytes, bytes, size);
    array.count = size;
    return tg_metadata_set_array(r->arena, r->keys, "tokenizer.ggml.precompiled_charsmap", &array,
                                 r->err);
}

static bool set_charsmap_from_base64(tg_tokenizer_reader *r, const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = strspn(text, digits), size = 0;
    if (text[length + strspn(text + length, "=")] != '\0')
        return tg_fail_damaged(r, r->path, "its precompiled_charsmap is not base64");
    uint8_t *bytes = TG_NEW(r->scratch, uint8_t, length, r->err);
    uint32_t bits = 0;
    for (size_t i = 0; bytes && i < length; i++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
        if (i % 4 != 0)
            bytes[size++] = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    return bytes && (size == 0 || tg_set_charsmap(r, bytes, size));
}

// llama.cpp does not split at spaces first, which matters only if a token reaches across one.
static bool has_token_across_words(const tg_tokenizer_reader *r) {
    for (size_t id = 0; id < r->rows; id++)
        if (r->tokens[id].type == TG_TOKEN_NORMAL && strstr(r->tokens[id].text + 1, TG_SPACE_MARK))
            return true;
    return false;
}

static bool read_sentencepiece_steps(tg_tokenizer_reader *r, const step_list *steps) {
    unsigned algorithm = r->algorithm == TG_UNIGRAM ? FOR_UNIGRAM : FOR_BPE, flags = 0;
    bool all_known = true;
    for (size_t i = 0; i < steps->count; i++) {
        const char *description = describe_all(r, &steps->items[i], 1);
        const char *charsmap = tg_text_member(steps->items[i], "precompiled_charsmap", "");
        if (!description || !set_charsmap_from_base64(r, charsmap))
            return false;
        unsigned own = 0;
        for (size_t k = 0; k < TG_COUNT(sentencepiece_steps); k++)
            if (strcmp(description, sentencepiece_steps[k].description) == 0)
                own = sentencepiece_steps[k].flags;
        all_known &= (own & algorithm) != 0;
        flags |= own;
    }
    if (!all_known || !(flags & MARKS_SPACES)) {
        const char *description = describe_all(r, steps->items, steps->count);
        return description && refuse_steps(r, description);
    }
    r->adds_space_prefix = flags & ADDS_PREFIX;
    r->removes_extra_spaces = flags & JOINS_SPACES;
    if ((flags & SPLITS_AT_NEWLINES) && !(flags & MAPS_CHARACTERS) &&
        !tg_warn_of_difference(
            r, "it reads a newline or a tab as an unknown token, and not as a space"))
        return false;
    return !(flags & SPLITS_WORDS) || !has_token_across_words(r) ||
           tg_warn_of_difference(r, "it does not split text at spaces first, and some tokens reach "
                                    "across a space");
}

// A template is the text, with at most one token before it and one after.
static bool read_template(tg_tokenizer_reader *r, const cJSON *step) {
    const cJSON *part, *specials = tg_json_member(step, "special_tokens");
    bool after_text = false;
    cJSON_ArrayForEach(part, tg_json_member(step, "single")) {
        const char *name = tg_text_member(tg_json_member(part, "SpecialToken"), "id", NULL);
        if (!name) {
            after_text = true;
            continue;
        }
        const cJSON *ids = tg_json_member(tg_json_member(specials, name), "ids");
        bool *adds = after_text ? &r->adds_eos : &r->adds_bos;
        uint64_t id;
        if (!tg_json_whole_number(cJSON_GetArrayItem(ids, 0), &id) || id >= r->rows)
            return tg_fail_damaged(r, r->path,
                                   "its post_processor adds a token that the model does not have");
        if (*adds || cJSON_GetArraySize(ids) > 1)
            return tg_warn_of_difference(r, "it adds at most one token at each end of a text");
        *adds = true;
        r->roles[after_text ? TG_EOS : TG_BOS] = (size_t)id;
    }
    return true;
}

// As in transformers, the post-processor decides. `flag` is named alike in the config and in GGUF.
static bool note_other_flag(const tg_tokenizer_reader *r, const char *flag, tg_notice_kind kind,
                            const char *token, bool adds) {
    return tg_flag_member(r->config, flag, adds) == adds ||
           tg_notice_add(r->arena, r->notices, r->err, kind,
                         "%s: it %s %s a text, although tokenizer_config.json says otherwise; to "
                         "follow the config, pass --set tokenizer.ggml.%s=bool:%s",
                         r->path, adds ? "puts" : "does not put", token, flag,
                         adds ? "false" : "true");
}

static bool read_post_processor(tg_tokenizer_reader *r, const cJSON *processor) {
    step_list steps = {0};
    if (!flatten(r, processor, "processors", &steps))
        return false;
    for (size_t i = 0; i < steps.count; i++) {
        const cJSON *step = steps.items[i];
        if (!is_type(step, "TemplateProcessing") && !is_type(step, "ByteLevel"))
            return tg_fail(r->err, TG_ERROR_UNSUPPORTED,
                           "%s: togguf does not know its post_processor, %.80s; write it as a "
                           "TemplateProcessing",
                           r->path, tg_text_member(step, "type", "which has no type"));
        if (!read_template(r, step))
            return false;
    }
    return note_other_flag(r, "add_bos_token", TG_NOTICE_ADD_BOS_TOKEN, "a BOS token before",
                           r->adds_bos) &&
           note_other_flag(r, "add_eos_token", TG_NOTICE_ADD_EOS_TOKEN, "an EOS token after",
                           r->adds_eos);
}

bool tg_read_steps(tg_tokenizer_reader *r, const cJSON *root) {
    step_list steps = {0};
    if (!flatten(r, tg_json_member(root, "normalizer"), "normalizers", &steps) ||
        !flatten(r, tg_json_member(root, "pre_tokenizer"), "pretokenizers", &steps))
        return false;
    bool has_byte_level = false;
    for (size_t i = 0; i < steps.count; i++)
        has_byte_level |= is_type(steps.items[i], "ByteLevel");
    if (r->algorithm != TG_UNIGRAM)
        r->algorithm = has_byte_level ? TG_BYTE_LEVEL_BPE : TG_SENTENCEPIECE_STYLE_BPE;
    bool ignores_merges = tg_flag_member(tg_json_member(root, "model"), "ignore_merges", false);
    return (r->algorithm == TG_BYTE_LEVEL_BPE ? choose_pre_tokenizer(r, &steps, ignores_merges)
                                              : read_sentencepiece_steps(r, &steps)) &&
           read_post_processor(r, tg_json_member(root, "post_processor"));
}
