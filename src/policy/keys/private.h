// Metadata that its author may not mean to publish: workflows, prompts, captions, training folders,
// paths, secrets and signed addresses.
#ifndef TG_POLICY_KEYS_PRIVATE_H
#define TG_POLICY_KEYS_PRIVATE_H

#include "policy/keys/edits.h"

// What is private in the pair, such as "a workflow", or NULL.
const char *tg_private_content(const tg_pair *pair);

// Leaves out the private keys that `edits` does not want, and names them in a note. A config that
// loaders need stays, with its private strings emptied. `*metadata` is replaced, and copies of it
// stay as they were.
bool tg_remove_private_keys(tg_arena *arena, tg_metadata *metadata, const tg_key_edits *edits,
                            tg_notices *notices, tg_error *err);

// For a file that is only edited: names those keys in a note, with the --unset that removes them.
bool tg_note_private_keys(tg_arena *arena, const tg_metadata *metadata, const tg_key_edits *edits,
                          tg_notices *notices, tg_error *err);

#endif
