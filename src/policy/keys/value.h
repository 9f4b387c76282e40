// The TYPE:VALUE of --set. Each failure is a usage error that names the key.
#ifndef TG_POLICY_KEYS_VALUE_H
#define TG_POLICY_KEYS_VALUE_H

#include "tensor/metadata.h"

// Fails if no key could take `typed`, whatever type it had before.
bool tg_key_value_check(const char *key, const char *typed, tg_error *err);

// `existing` is the pair that will be replaced, or NULL. Under `int`, `uint` and `json` it gives
// the type of the numbers; of an array, only the first 4 bytes are read. `pair` points into `key`,
// `typed` and `arena`.
bool tg_key_value_parse(tg_arena *arena, const char *key, const char *typed,
                        const tg_pair *existing, tg_pair *pair, tg_error *err);

// The VALUE of checked text.
const char *tg_key_value_text(const char *typed);

#endif
