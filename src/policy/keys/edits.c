#include "policy/keys/edits.h"

#include "base/pattern.h"
#include "base/text.h"
#include "policy/keys/needed.h"
#include "policy/keys/value.h"

#include <string.h>

bool tg_key_edits_set(tg_arena *arena, tg_key_edits *edits, const char *text, tg_error *err) {
    size_t length = strcspn(text, "=");
    if (length == 0 || length > TG_LONGEST_KEY || !text[length])
        return tg_fail(err, TG_ERROR_USAGE,
                       "--set can't be '%.200s'; give KEY=VALUE, such as general.license=mit",
                       text);
    const char *key = tg_arena_text(arena, text, length, err), *typed = text + length + 1;
    if (!key)
        return false;
    if (strcmp(key, TG_KEY_FINGERPRINT) == 0)
        return tg_fail(err, TG_ERROR_USAGE,
                       "--set can't change %s, which togguf sets itself; give another key", key);
    return tg_key_value_check(key, typed, err) &&
           tg_metadata_set_string(arena, &edits->set, key, typed, err);
}

bool tg_key_edits_unset(tg_arena *arena, tg_key_edits *edits, const char *pattern, tg_error *err) {
    const char *problem = tg_pattern_problem(pattern);
    if (problem)
        return tg_fail(err, TG_ERROR_USAGE, "--unset can't use the pattern '%s': %s", pattern,
                       problem);
    if (!strpbrk(pattern, "*?{") && tg_key_need_of(pattern, NULL) == TG_KEY_DESCRIBES_BYTES)
        return tg_fail(err, TG_ERROR_USAGE,
                       "--unset can't remove %s, without which the tensors would be misread; "
                       "leave the option out",
                       pattern);
    return tg_strings_add(arena, &edits->unset, pattern, err);
}

bool tg_key_edits_keep(tg_arena *arena, tg_key_edits *edits, const char *pattern, tg_error *err) {
    const char *problem = tg_pattern_problem(pattern);
    if (problem)
        return tg_fail(err, TG_ERROR_USAGE, "--keep-key can't use the pattern '%s': %s", pattern,
                       problem);
    return tg_strings_add(arena, &edits->kept, pattern, err);
}

static bool pattern_matches(const char *pattern, const char *key) {
    return strcmp(pattern, key) == 0 || tg_glob_matches(pattern, key);
}

static bool matches_any(const tg_strings *patterns, const char *key) {
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(patterns->items[i], key))
            return true;
    return false;
}

bool tg_key_edits_want(const tg_key_edits *edits, const char *key) {
    return tg_metadata_find(&edits->set, key) || matches_any(&edits->kept, key);
}

bool tg_key_edits_inherit(tg_arena *arena, tg_key_edits *edits, const tg_key_edits *earlier,
                          tg_error *err) {
    tg_metadata set = {0};
    for (size_t i = 0; i < earlier->set.pairs.count; i++) {
        tg_pair pair = earlier->set.pairs.items[i];
        if (!matches_any(&edits->unset, pair.key) && !tg_metadata_set(arena, &set, pair, err))
            return false;
    }
    for (size_t i = 0; i < earlier->unset.count; i++)
        if (!tg_strings_add(arena, &edits->unset, earlier->unset.items[i], err))
            return false;
    for (size_t i = 0; i < earlier->kept.count; i++)
        if (!tg_strings_add(arena, &edits->kept, earlier->kept.items[i], err))
            return false;
    if (!tg_metadata_set_all(arena, &set, &edits->set, err))
        return false;
    edits->set = set;
    return true;
}

const char *tg_key_edits_string(const tg_key_edits *edits, const char *key) {
    const char *typed = tg_metadata_string(&edits->set, key);
    return typed && (tg_starts_with(typed, "str:") || tg_key_value_text(typed) == typed)
               ? tg_key_value_text(typed)
               : NULL;
}

bool tg_key_edits_find(tg_arena *arena, const tg_key_edits *edits, const tg_metadata *metadata,
                       const char *key, const tg_pair **pair, tg_error *err) {
    const char *typed = tg_metadata_string(&edits->set, key);
    const tg_pair *existing = *pair = tg_metadata_find(metadata, key);
    if (!typed)
        return true;
    tg_pair *parsed = TG_NEW(arena, tg_pair, 1, err);
    *pair = parsed;
    return parsed && tg_key_value_parse(arena, key, typed, existing, parsed, err);
}

// Some keys, for a notice.
typedef struct {
    size_t count;
    const char *first;
} key_count;

static void count_key(key_count *keys, const char *key) {
    if (keys->count++ == 0)
        keys->first = key;
}

typedef struct {
    tg_arena *arena;
    const tg_key_edits *edits;
    const tg_metadata *before;
    const char *architecture;
    tg_metadata after;
    key_count kept, harmed; // needed keys that a pattern passed over, and those that were changed
    tg_notices *notices;
    tg_error *err;
} editor;

static bool is_removed(editor *e, const char *key) {
    const tg_strings *patterns = &e->edits->unset;
    if (!matches_any(patterns, key))
        return false;
    tg_key_need need = tg_key_need_of(key, e->architecture);
    bool meant = false;
    for (size_t i = 0; need == TG_KEY_NEEDED && i < patterns->count; i++)
        meant |=
            pattern_matches(patterns->items[i], key) && tg_key_is_meant(key, patterns->items[i]);
    if (need != TG_KEY_OPTIONAL && !tg_metadata_find(&e->edits->set, key))
        count_key(meant ? &e->harmed : &e->kept, key);
    return need == TG_KEY_OPTIONAL || meant;
}

// A new value of a needed key is what --set is for, but loaders refuse one of a new type. The
// alignment is the caller's to honour or to refuse.
static bool is_harmful(const editor *e, const tg_pair *pair) {
    const tg_pair *old = tg_metadata_find(e->before, pair->key);
    tg_key_need need = tg_key_need_of(pair->key, e->architecture);
    return need == TG_KEY_DESCRIBES_BYTES ? strcmp(pair->key, TG_KEY_ALIGNMENT) != 0
                                          : need == TG_KEY_NEEDED && old && old->type != pair->type;
}

static bool set_key(editor *e, const char *key, const char *typed, bool as_text) {
    const char *text = tg_key_value_text(typed);
    tg_pair pair = {key, TG_VALUE_STRING, text, strlen(text)};
    if (!as_text &&
        !tg_key_value_parse(e->arena, key, typed, tg_metadata_find(&e->after, key), &pair, e->err))
        return false;
    if (is_harmful(e, &pair))
        count_key(&e->harmed, key);
    return tg_metadata_set(e->arena, &e->after, pair, e->err);
}

static bool note_keys(editor *e, key_count keys, tg_notice_kind kind, const char *action,
                      const char *consequence) {
    const char *more =
        keys.count > 1 ? tg_arena_format(e->arena, e->err, " and %zu more", keys.count - 1) : "";
    return keys.count == 0 ||
           (more && tg_notice_add(e->arena, e->notices, e->err, kind, "%s '%s'%s, %s", action,
                                  keys.first, more, consequence));
}

static bool note_idle_pattern(editor *e, const char *pattern) {
    const char *containing = NULL;
    for (size_t i = 0; i < e->before->pairs.count; i++) {
        const char *key = e->before->pairs.items[i].key;
        if (pattern_matches(pattern, key))
            return true;
        if (!containing && strstr(key, pattern))
            containing = key;
    }
    if (containing)
        return tg_notice_add(e->arena, e->notices, e->err, TG_NOTICE_NO_SUCH_KEY,
                             "--unset '%s' removes nothing, since it must match a whole key; "
                             "'*%s*' would match '%s'",
                             pattern, pattern, containing);
    return tg_notice_add(e->arena, e->notices, e->err, TG_NOTICE_NO_SUCH_KEY,
                         "--unset '%s' matches no key that it could remove", pattern);
}

bool tg_key_edits_apply(tg_arena *arena, const tg_key_edits *edits, bool as_text,
                        tg_metadata *metadata, tg_notices *notices, tg_error *err) {
    editor e = {.arena = arena,
                .edits = edits,
                .before = metadata,
                .architecture = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE),
                .notices = notices,
                .err = err};
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        tg_pair pair = metadata->pairs.items[i];
        if (!is_removed(&e, pair.key) && !tg_metadata_set(arena, &e.after, pair, err))
            return false;
    }
    for (size_t i = 0; i < edits->set.pairs.count; i++)
        if (!set_key(&e, edits->set.pairs.items[i].key, edits->set.pairs.items[i].bytes, as_text))
            return false;
    for (size_t i = 0; i < edits->unset.count; i++)
        if (!note_idle_pattern(&e, edits->unset.items[i]))
            return false;
    *metadata = e.after;
    return note_keys(&e, e.kept, TG_NOTICE_KEY_KEPT, "--unset keeps",
                     "which the file needs in order to be read rightly") &&
           note_keys(&e, e.harmed, TG_NOTICE_NEEDED_KEY, "--set or --unset changes",
                     "on which the file's readers depend; check the result with togguf verify, and "
                     "in its loader");
}
