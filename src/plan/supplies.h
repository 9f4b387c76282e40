// What an output takes from outside its checkpoint: from the donor, and from files in its folder.
#ifndef TG_PLAN_SUPPLIES_H
#define TG_PLAN_SUPPLIES_H

#include "plan/outliner.h"

#define TG_ACESTEP_CONFIG_KEY "acestep.config_json"

// The file of that name beside the weights, in `*path`; NULL if there is none.
bool tg_find_beside(tg_outliner *o, const char *name, const char **path);

// Adds an item for the donor's tensor of that name, if there is a donor and it has one.
bool tg_take_from_donor(tg_outliner *o, const char *name);

// Adds an item for a raw tensor, which is copied, whose values stand by themselves.
bool tg_take_raw(tg_outliner *o, tg_raw_tensor raw);

static inline bool tg_outline_has(const tg_outline *outline, const char *name) {
    return tg_index_find(&outline->index, name) != TG_NOT_FOUND;
}

// donor.c: fails if the donor is of another model, and warns of tensors that only one has.
bool tg_donor_compare(tg_outliner *o);

// acestep.c: the config keys, the tokenizer and `silence_latent`.
bool tg_acestep_check_donor(tg_outliner *o);
bool tg_acestep_supply(tg_outliner *o);

// vocabulary.c: each sets the `tokenizer.ggml.*` keys, or nothing if there is no such vocabulary.
bool tg_vocabulary_from_bpe_files(tg_outliner *o);
bool tg_vocabulary_from_sentencepiece(tg_outliner *o, const tg_raw_tensor *blob);

#endif
