#include "read/container/pytorch/pickle_walk.h"

#include "base/text.h"
#include "read/container/pytorch/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    // Only this much of a key is searched for words. One long key can be used any number of times.
    SEARCHED_KEY_BYTES = 64
};

typedef struct {
    tg_arena *arena;
    bool *seen; // by a value's id
    tg_place *last;
} walk;

const tg_pickled *tg_entry_find(const tg_pickled *dictionary, const char *key) {
    for (size_t i = 0; i < tg_entry_count(dictionary); i++)
        if (strcmp(tg_entry_key(dictionary, i), key) == 0)
            return tg_entry_value(dictionary, i);
    return NULL;
}

bool tg_key_has_word(const char *key, const char *word) {
    return key && tg_has_word(key, tg_length_within(key, SEARCHED_KEY_BYTES), word);
}

static bool is_training_state(const char *key, const tg_pickled *value) {
    static const char *const words[] = {
        "optimizer",  "optimizers", "optimiser", "optim",     "scheduler",
        "schedulers", "scaler",     "rng",       "callbacks", "loops",
    };
    if (tg_is_torch_tensor(value))
        return false;
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (tg_key_has_word(key, words[i]))
            return true;
    return tg_entry_find(value, "param_groups") != NULL;
}

// `place` has its value and its key.
static bool visit(walk *w, const tg_place *parent, tg_place place, tg_error *err) {
    const tg_pickled *value = place.value;
    if (!value || w->seen[value->id] ||
        (value->kind != TG_PICKLED_OBJECT && value->kind != TG_PICKLED_PERSISTENT &&
         value->items.count == 0))
        return true;
    w->seen[value->id] = true;
    tg_place *added = TG_NEW(w->arena, tg_place, 1, err);
    if (!added)
        return false;
    place.parent = parent;
    place.depth = parent->depth + 1;
    place.in_object |= parent->in_object;
    place.training_state = parent->training_state || is_training_state(place.key, value);
    place.ema = parent->ema || tg_key_has_word(place.key, "ema");
    *added = place;
    w->last->next = added;
    w->last = added;
    return true;
}

static bool visit_hidden(walk *w, const tg_place *parent, const tg_pickled *value, tg_error *err) {
    return visit(w, parent, (tg_place){.value = value, .key = "", .in_object = true}, err);
}

static bool visit_children(walk *w, const tg_place *place, tg_error *err) {
    const tg_pickled *value = place->value;
    bool ok = true;
    if (value->kind != TG_PICKLED_OBJECT) {
        for (size_t i = 0; ok && i < value->items.count; i++)
            ok = visit(w, place, (tg_place){.value = value->items.items[i], .number = (int64_t)i},
                       err);
        return ok;
    }
    for (size_t i = 0; ok && i < tg_entry_count(value); i++) {
        const tg_pickled *key = value->items.items[2 * i];
        tg_place entry = {.value = tg_entry_value(value, i)};
        if (key->kind == TG_PICKLED_INTEGER)
            entry.number = key->integer;
        else
            entry.key = tg_entry_key(value, i);
        ok = visit(w, place, entry, err) && visit_hidden(w, place, key, err);
    }
    const tg_pickled *arguments =
        tg_is_torch_tensor(value) ? tg_torch_tensor_attributes(value) : value->arguments;
    return ok && visit_hidden(w, place, arguments, err) &&
           visit_hidden(w, place, value->state, err) &&
           visit_hidden(w, place, value->appended, err);
}

const tg_place *tg_pickle_walk(tg_arena *arena, const tg_pickle *pickle, const tg_pickled *start,
                               tg_error *err) {
    walk w = {.arena = arena, .seen = TG_NEW(arena, bool, pickle->value_count, err)};
    tg_place *first = w.seen ? TG_NEW(arena, tg_place, 1, err) : NULL;
    if (!first)
        return NULL;
    *first = (tg_place){.value = start, .key = ""};
    first->training_state = is_training_state(NULL, start);
    w.seen[start->id] = true;
    w.last = first;
    for (const tg_place *place = first; place; place = place->next)
        if (!visit_children(&w, place, err))
            return NULL;
    return first;
}

tg_place_path tg_path_of_place(const tg_place *place) {
    tg_place_path path = {""};
    size_t start = sizeof path.text - 1; // it is built from its end
    for (size_t steps = 0; place && steps < sizeof path.text; place = place->parent, steps++) {
        char number[24];
        (void)snprintf(number, sizeof number, "%" PRId64, place->number);
        const char *key = place->key ? place->key : number;
        size_t length = tg_length_within(key, sizeof path.text);
        if (length >= start)
            break;
        if (length > 0 && path.text[start])
            path.text[--start] = '.';
        start -= length;
        memcpy(path.text + start, key, length);
    }
    memmove(path.text, path.text + start, sizeof path.text - start);
    return path;
}
