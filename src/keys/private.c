#include "keys/private.h"

#include "base/buffer.h"
#include "base/text.h"
#include "keys/needed.h"

#include <string.h>

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool is_in_name(char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_' || c == '-' || c == '.' ||
           (c & 0x80) != 0;
}

// "/home/", but neither "/9j/", which starts a JPEG in base64, nor a lone "/think".
static bool starts_posix_path(const char *text) {
    if (text[0] != '/' || !is_letter(text[1]))
        return false;
    for (text++; is_in_name(*text);)
        text++;
    return text[0] == '/' && is_in_name(text[1]);
}

// "C:\" or "C:/", but not the "Q:\n" of a template in JSON or the "s://" of an address.
static bool starts_drive_path(const char *text) {
    if (!is_letter(text[0]) || text[1] != ':')
        return false;
    if (text[2] == '/')
        return is_in_name(text[3]);
    return text[2] == '\\' && text[3] != '"' &&
           (text[3] != 'n' || (text[4] >= 'a' && text[4] <= 'z'));
}

static bool starts_path(const char *text) {
    // In JSON, each backslash of "\\server\share" is doubled.
    size_t backslashes = strspn(text, "\\");
    return starts_posix_path(text) || starts_drive_path(text) || tg_starts_with(text, "~/") ||
           tg_starts_with(text, "file://") ||
           ((backslashes == 2 || backslashes == 4) && is_letter(text[backslashes]) &&
            text[backslashes + strcspn(text + backslashes, "\\ \"")] == '\\');
}

// An array's strings are found too, since the last byte of the length before each is 0.
static bool holds_path(const char *text, size_t size) {
    for (size_t at = 0; at < size; at++) {
        bool starts_word =
            at == 0 || (uint8_t)text[at - 1] <= ' ' || strchr("\"'=(,", text[at - 1]);
        if (starts_word && starts_path(text + at))
            return true;
    }
    return false;
}

// NULL if the pair holds nothing private. Like every value that is read from a file, an array is
// followed by a NUL.
static const char *private_content(const tg_pair *pair) {
    const char *key = pair->key, *text = pair->bytes;
    bool is_text =
        pair->type == TG_VALUE_STRING || (pair->type == TG_VALUE_ARRAY && *text == TG_VALUE_STRING);
    if (!is_text || pair->size == 0 || tg_starts_with(key, "tokenizer.") ||
        tg_key_need_of(key, NULL) == TG_KEY_DESCRIBES_BYTES)
        return NULL;
    if (tg_has_word(key, strlen(key), "prompt") || tg_has_word(key, strlen(key), "prompts"))
        return "a prompt";
    // These two are members of ComfyUI's two forms of a graph.
    if (tg_has_word(key, strlen(key), "workflow") || strstr(text, "\"last_node_id\"") ||
        strstr(text, "\"class_type\""))
        return "a workflow";
    return holds_path(text, pair->size) ? "a local path" : NULL;
}

// The option can be pasted into any shell, since '?' stands for each character that is special to a
// shell or to a pattern.
static void put_option(tg_buffer *out, const char *key) {
    bool plain = *key != '-';
    for (const char *at = key; *at; at++)
        plain &= is_in_name(*at) && (*at & 0x80) == 0;
    tg_buffer_text(out, plain ? " --unset " : " \"--unset=");
    for (const char *at = key; *at; at++)
        if ((*at & 0xC0) != 0x80)
            tg_buffer_append(out, is_in_name(*at) && (*at & 0x80) == 0 ? at : "?", 1);
    tg_buffer_text(out, plain ? "" : "\"");
}

bool tg_note_private_keys(tg_arena *arena, const tg_metadata *metadata, const tg_metadata *set,
                          tg_notices *notices, tg_error *err) {
    tg_buffer found = {0}, options = {0};
    const char *architecture = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const tg_pair *pair = &metadata->pairs.items[i];
        const char *content = tg_metadata_find(set, pair->key) ? NULL : private_content(pair);
        if (!content)
            continue;
        bool needed = tg_key_need_of(pair->key, architecture) == TG_KEY_NEEDED;
        tg_buffer_format(&found, "%s%s in '%s'%s", found.size > 0 ? ", " : "", content, pair->key,
                         needed ? " (which is needed, so rewrite it with --set)" : "");
        if (!needed)
            put_option(&options, pair->key);
    }
    bool ok =
        found.failed || options.failed
            ? tg_fail_memory(err)
            : found.size == 0 || tg_notice_add(arena, notices, err, TG_NOTE, "private-metadata",
                                               "the copied metadata holds %s%s%s", found.bytes,
                                               options.size > 0 ? "; to leave that out, pass" : "",
                                               options.size > 0 ? options.bytes : "");
    tg_buffer_free(&found);
    tg_buffer_free(&options);
    return ok;
}
