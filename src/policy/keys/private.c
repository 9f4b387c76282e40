#include "policy/keys/private.h"

#include "base/buffer.h"
#include "base/pattern.h"
#include "base/text.h"
#include "policy/keys/needed.h"
#include "policy/keys/sensitive.h"
#include "tensor/keys.h"

#include <string.h>

enum {
    MOST_NAMED = 12
};

static bool has_any_word(const char *name, size_t length, const char *const *words) {
    for (; *words; words++)
        if (tg_has_word(name, length, *words))
            return true;
    return false;
}

#define HAS_WORD(name, length, ...)                                                                \
    has_any_word(name, length, (const char *const[]){__VA_ARGS__, NULL})

// What a key, or a member of a JSON object, holds by its name.
static const char *private_by_name(const char *name, size_t length) {
    if (tg_names_secret(name, length))
        return "a secret";
    // A trigger word is published on purpose, and DreamBooth calls it the instance prompt.
    if (HAS_WORD(name, length, "trigger", "instance", "activation"))
        return NULL;
    if (HAS_WORD(name, length, "workflow", "workflows"))
        return "a workflow";
    if (HAS_WORD(name, length, "prompt", "prompts"))
        return "a prompt";
    return HAS_WORD(name, length, "caption", "captions") ? "captions" : NULL;
}

// One string of a JSON text. Start with only `next` set.
typedef struct {
    const char *next;
    const char *text; // without its quotes
    size_t length;
    const char *name; // of the member whose value holds it, or NULL
    size_t name_length;
} json_string;

// Moves to the next string that is a value. The text need not be valid JSON.
static bool next_string(json_string *s) {
    for (const char *quote; (quote = strchr(s->next, '"')) != NULL;) {
        const char *end = s->text = quote + 1;
        for (; *end && *end != '"'; end++)
            end += end[0] == '\\' && end[1];
        s->length = (size_t)(end - s->text);
        s->next = end + (*end != '\0');
        if (s->next[strspn(s->next, " \t\r\n")] != ':')
            return true;
        s->name = s->text;
        s->name_length = s->length;
    }
    return false;
}

static bool is_json(const tg_pair *pair) {
    const char *text = pair->bytes;
    return pair->type == TG_VALUE_STRING && (*text == '{' || *text == '[');
}

static const char *private_member(const tg_pair *pair) {
    for (json_string s = {.next = pair->bytes}; is_json(pair) && next_string(&s);) {
        const char *content =
            s.name && s.length > 0 ? private_by_name(s.name, s.name_length) : NULL;
        if (content)
            return content;
    }
    return NULL;
}

// A setting such as "ss_caption_dropout_rate" is named like what it is about, but holds none of it.
static bool is_number_or_flag(const char *text) {
    return text[strspn(text, "0123456789.-e")] == '\0' ||
           tg_glob_matches("{true,True,false,False,None,null}", text);
}

// Loaders build a model from these, whatever their members are called.
static bool is_config(const tg_pair *pair) {
    return is_json(pair) && tg_glob_matches("{config,*.config_json}", pair->key);
}

// Like every value that is read from a file, an array is followed by a NUL.
const char *tg_private_content(const tg_pair *pair) {
    const char *key = pair->key, *text = pair->bytes;
    bool is_text =
        pair->type == TG_VALUE_STRING || (pair->type == TG_VALUE_ARRAY && *text == TG_VALUE_STRING);
    if (!is_text || tg_glob_matches("{tokenizer.," TG_KEY_OWN_PREFIX "}*", key) ||
        tg_key_need_of(key, NULL) == TG_KEY_DESCRIBES_BYTES)
        return NULL;
    const char *content = tg_find_sensitive_text(key, strlen(key));
    if (content)
        return content;
    content = private_by_name(key, strlen(key));
    if (content && (tg_names_secret(key, strlen(key)) ? *text != '\0' : !is_number_or_flag(text)))
        return content;
    // kohya's trainer counts the words of every caption, under the name of each folder.
    if (tg_glob_matches(
            "*{tag_frequency,dataset_dirs,ss_datasets,data_dir,dataset_dir,dataset_config}", key))
        return "a training record";
    // The members of ComfyUI's two forms of a graph, and the settings of AUTOMATIC1111's images.
    if (strstr(text, "\"last_node_id") || strstr(text, "\"class_type") ||
        strstr(text, "\"widgets_values"))
        return "a workflow";
    if (strstr(text, "Negative prompt: ") ||
        (strstr(text, "Steps: ") && strstr(text, "Seed: ") && strcmp(key, "parameters") == 0))
        return "a prompt";
    content = tg_find_sensitive_text(text, pair->size);
    return content || is_config(pair) ? content : private_member(pair);
}

static bool is_private_in_config(const json_string *s) {
    return tg_find_sensitive_text(s->text, s->length) ||
           (s->name && s->length > 0 && tg_names_secret(s->name, s->name_length));
}

// Sets `*content` if it empties any string.
static bool empty_private_strings(tg_arena *arena, tg_pair *config, const char **content,
                                  tg_error *err) {
    tg_buffer kept = {0};
    const char *copied = config->bytes;
    for (json_string s = {.next = copied}; next_string(&s);) {
        if (!is_private_in_config(&s))
            continue;
        tg_buffer_append(&kept, copied, (size_t)(s.text - copied));
        copied = s.text + s.length;
        *content = "only the paths and secrets";
    }
    tg_buffer_text(&kept, copied);
    config->size = kept.size;
    config->bytes = tg_buffer_finish(&kept, arena, err);
    return config->bytes != NULL;
}

// The keys that a note names.
typedef struct {
    tg_buffer text;
    size_t count;
} key_list;

static void name_key(key_list *list, const char *key, const char *content) {
    if (list->count <= MOST_NAMED)
        tg_buffer_text(&list->text, list->count > 0 ? ", " : "");
    if (list->count < MOST_NAMED)
        tg_buffer_format(&list->text, "%s in '%.200s'", content, key);
    else if (list->count == MOST_NAMED)
        tg_buffer_text(&list->text, "and more");
    list->count++;
}

bool tg_remove_private_keys(tg_arena *arena, tg_metadata *metadata, const tg_key_edits *edits,
                            tg_notices *notices, tg_error *err) {
    tg_metadata kept = {0};
    key_list removed = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < metadata->pairs.count; i++) {
        tg_pair pair = metadata->pairs.items[i];
        const char *content = NULL;
        bool wanted = tg_key_edits_want(edits, pair.key);
        if (!wanted && is_config(&pair))
            ok = empty_private_strings(arena, &pair, &content, err);
        else if (!wanted)
            content = tg_private_content(&pair);
        if (content)
            name_key(&removed, pair.key, content);
        if (ok && (!content || is_config(&pair)))
            ok = tg_metadata_set(arena, &kept, pair, err);
    }
    *metadata = kept;
    const char *names = tg_buffer_finish(&removed.text, arena, err);
    return ok && names &&
           (removed.count == 0 ||
            tg_notice_add(arena, notices, err, TG_NOTICE_PRIVATE_METADATA,
                          "private metadata is left out: %s; --keep-key KEY copies such a key",
                          names));
}

// The option can be pasted into any shell, since '?' stands for each character that is special to a
// shell or to a pattern.
static void put_option(tg_buffer *out, const char *key) {
    bool plain = *key != '-';
    for (const char *at = key; *at; at++)
        plain &= tg_is_in_name(*at) && (*at & 0x80) == 0;
    tg_buffer_text(out, plain ? " --unset " : " \"--unset=");
    for (const char *at = key; *at; at++)
        if ((*at & 0xC0) != 0x80)
            tg_buffer_append(out, tg_is_in_name(*at) && (*at & 0x80) == 0 ? at : "?", 1);
    tg_buffer_text(out, plain ? "" : "\"");
}

bool tg_note_private_keys(tg_arena *arena, const tg_metadata *metadata, const tg_key_edits *edits,
                          tg_notices *notices, tg_error *err) {
    key_list found = {0};
    tg_buffer options = {0};
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const tg_pair *pair = &metadata->pairs.items[i];
        const char *content = tg_key_edits_want(edits, pair->key) ? NULL : tg_private_content(pair);
        if (!content)
            continue;
        name_key(&found, pair->key, content);
        if (!is_config(pair))
            put_option(&options, pair->key);
    }
    const char *names = tg_buffer_finish(&found.text, arena, err);
    const char *unset = tg_buffer_finish(&options, arena, err);
    return names && unset &&
           (found.count == 0 ||
            tg_notice_add(arena, notices, err, TG_NOTICE_PRIVATE_METADATA,
                          "the metadata still holds %s; %s%s", names,
                          *unset ? "to leave that out, pass" : "rewrite that with --set", unset));
}
