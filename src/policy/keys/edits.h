// --set, --unset and --keep-key, for a conversion and for `edit` alike.
#ifndef TG_POLICY_KEYS_EDITS_H
#define TG_POLICY_KEYS_EDITS_H

#include "base/notice.h"
#include "tensor/metadata.h"

// Zeroed, it changes nothing.
typedef struct {
    // Each key's TYPE:VALUE, as a string, since its type may depend on the key that it replaces.
    tg_metadata set;
    tg_strings unset; // globs over whole keys
    tg_strings kept;  // the same, of --keep-key
} tg_key_edits;

// Each checks the text of one option, which it does not copy.
bool tg_key_edits_set(tg_arena *arena, tg_key_edits *edits, const char *text, tg_error *err);
bool tg_key_edits_unset(tg_arena *arena, tg_key_edits *edits, const char *pattern, tg_error *err);
bool tg_key_edits_keep(tg_arena *arena, tg_key_edits *edits, const char *pattern, tg_error *err);

// Whether the user has set the key, or asked to keep it.
bool tg_key_edits_want(const tg_key_edits *edits, const char *key);

// Adds the edits that `edits` overrides, as a job overrides its defaults: a key that `earlier` sets
// is left out if `edits` unsets it. `earlier` shares no list with the result.
bool tg_key_edits_inherit(tg_arena *arena, tg_key_edits *edits, const tg_key_edits *earlier,
                          tg_error *err);

// The text that `key` is set to, or NULL unless it is set to a string.
const char *tg_key_edits_string(const tg_key_edits *edits, const char *key);

// The pair that `key` has in `metadata` once it is set, or NULL if it has none.
bool tg_key_edits_find(tg_arena *arena, const tg_key_edits *edits, const tg_metadata *metadata,
                       const char *key, const tg_pair **pair, tg_error *err);

// Removes the keys to unset, then sets keys, each in its old place or else last. With `as_text`,
// for safetensors, every value is stored as the text that was given. `*metadata` is replaced, and
// copies of it stay as they were. Adds notices of needed keys and idle patterns.
bool tg_key_edits_apply(tg_arena *arena, const tg_key_edits *edits, bool as_text,
                        tg_metadata *metadata, tg_notices *notices, tg_error *err);

#endif
