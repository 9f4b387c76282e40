// Visiting every tensor and container of a pickle, however they are nested.
#ifndef TG_READ_CONTAINER_PYTORCH_PICKLE_WALK_H
#define TG_READ_CONTAINER_PYTORCH_PICKLE_WALK_H

#include "read/container/pytorch/pickle.h"

// A value, and the shortest way to it from the value at which the walk started.
typedef struct tg_place {
    const tg_pickled *value;
    const struct tg_place *parent; // NULL at the start
    const struct tg_place *next;   // in the order of the walk
    const char *key;               // in `parent`; NULL if `number` is its key or its position
    int64_t number;
    uint32_t depth;
    bool in_object;      // under an attribute or an argument of a Python object
    bool training_state; // under an optimizer's state, a scheduler's, or the like
    bool ema;            // under a key that names an exponential moving average
} tg_place;

// Lists each value once, breadth first, starting with `start`, which is a value of `pickle`.
const tg_place *tg_pickle_walk(tg_arena *arena, const tg_pickle *pickle, const tg_pickled *start,
                               tg_error *err);

// The keys that lead to a place, joined by dots. A longer path loses its start.
typedef struct {
    char text[256];
} tg_place_path;
tg_place_path tg_path_of_place(const tg_place *place);

// The number of entries in a dictionary; 0 for any other value.
static inline size_t tg_entry_count(const tg_pickled *value) {
    return value->kind == TG_PICKLED_OBJECT ? value->items.count / 2 : 0;
}

// Empty if the key is not text.
static inline const char *tg_entry_key(const tg_pickled *dictionary, size_t position) {
    const tg_pickled *key = dictionary->items.items[2 * position];
    return key->kind == TG_PICKLED_TEXT ? key->text : "";
}

static inline const tg_pickled *tg_entry_value(const tg_pickled *dictionary, size_t position) {
    return dictionary->items.items[2 * position + 1];
}

// Whether a key, which may be NULL, has the lower-case word.
bool tg_key_has_word(const char *key, const char *word);

// The value of a key, or NULL.
const tg_pickled *tg_entry_find(const tg_pickled *dictionary, const char *key);

#endif
