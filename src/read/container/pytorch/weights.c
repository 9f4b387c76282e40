// A state_dict is a flat dictionary whose keys have dots, and holds all of a model. A pickle with
// no such dictionary is read as a tree, in which a tensor's name is the keys that lead to it.
#include "read/container/pytorch/weights.h"

#include "base/text.h"
#include "os/path.h"
#include "read/container/pytorch/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_EMA_COPIES = 16
};

typedef struct {
    tg_arena *arena;
    const char *path;
    tg_torch_weights *weights;
    const tg_place **place_of; // by a value's id
    uint64_t steps;
} finder;

static size_t count_tensors(const tg_pickled *dictionary) {
    size_t count = 0;
    for (size_t i = 0; i < tg_entry_count(dictionary); i++)
        count += tg_is_torch_tensor(tg_entry_value(dictionary, i));
    return count;
}

// The first key of a tensor that has a dot in it, or NULL if this is no state_dict.
static const char *first_dotted_key(const tg_pickled *dictionary) {
    for (size_t i = 0; i < tg_entry_count(dictionary); i++) {
        const char *key = tg_entry_key(dictionary, i);
        if (tg_is_torch_tensor(tg_entry_value(dictionary, i)) &&
            memchr(key, '.', tg_length_within(key, TG_MAX_NAME_BYTES)))
            return key;
    }
    return NULL;
}

// Either may have a prefix, such as "module.", that the other lacks.
static bool has_same_layers(const tg_pickled *copy, const tg_pickled *original) {
    const char *sample = first_dotted_key(copy);
    if (tg_length_within(sample, TG_MAX_NAME_BYTES) == TG_MAX_NAME_BYTES)
        return false;
    for (size_t i = 0; i < tg_entry_count(original); i++) {
        const char *key = tg_entry_key(original, i);
        if (*key && tg_length_within(key, TG_MAX_NAME_BYTES) < TG_MAX_NAME_BYTES &&
            (tg_ends_with(key, sample) || tg_ends_with(sample, key)))
            return true;
    }
    return false;
}

static bool is_candidate(const tg_place *place, size_t own) {
    return !place->in_object && !place->training_state && count_tensors(place->value) > own &&
           first_dotted_key(place->value);
}

static bool fail_several(const finder *f, const tg_place *one, const char *other, tg_error *err) {
    return tg_fail(err, TG_ERROR_UNSUPPORTED,
                   "%s: it holds several sets of weights, such as '%s' and '%.255s'; load it with "
                   "torch and save the one that you want",
                   f->path, tg_path_of_place(one).text, other);
}

// The walk lists a dictionary once, under however many keys it was saved.
static bool check_saved_once(const finder *f, const tg_place *place, tg_error *err) {
    const tg_pickled *parent = place->parent->value;
    for (size_t i = 0; place->key && !place->ema && i < tg_entry_count(parent); i++) {
        const char *key = tg_entry_key(parent, i);
        if (tg_entry_value(parent, i) == place->value && key != place->key &&
            !tg_key_has_word(key, "ema"))
            return fail_several(f, place, key, err);
    }
    return true;
}

// Looks under `top` for the least nested state_dict that has more tensors than `top` itself. Of
// several, all but one must be EMA copies of that one.
static bool find_state_dict(const finder *f, const tg_place *top, const tg_place **found,
                            tg_error *err) {
    size_t own = count_tensors(top->value);
    uint32_t deepest = first_dotted_key(top->value) ? 1 : UINT32_MAX;
    const tg_place *best = NULL;
    for (const tg_place *place = top->next; place && place->depth <= deepest; place = place->next)
        if (is_candidate(place, own) && (!best || (best->ema && !place->ema))) {
            best = place;
            deepest = place->depth;
        }
    *found = best;
    if (!best)
        return true;
    size_t copies = 0;
    for (const tg_place *place = top->next; place && place->depth <= deepest; place = place->next)
        if (place != best && is_candidate(place, own) &&
            (best->ema || !place->ema || ++copies > MOST_EMA_COPIES ||
             !has_same_layers(place->value, best->value)))
            return fail_several(f, best, tg_path_of_place(place).text, err);
    return check_saved_once(f, best, err);
}

// A tree is often saved under one key, such as "params", which is no part of its tensors' names.
// EMA copies count only if there is nothing else.
static const tg_place *find_tree(const tg_place *top, bool ema) {
    const tg_place *only = NULL;
    for (const tg_place *place = top->next; place; place = place->next) {
        if (place->depth < 2 || place->depth > TG_MAX_PICKLE_DEPTH || place->in_object ||
            place->training_state || place->ema != ema || !tg_is_torch_tensor(place->value))
            continue;
        const tg_place *child = place;
        while (child->depth > 1)
            child = child->parent;
        if (only && only != child)
            return top;
        only = child;
    }
    size_t own = count_tensors(top->value);
    if (!only)
        return own > 0 ? top : NULL;
    return only->value->kind == TG_PICKLED_OBJECT && (own == 0 || count_tensors(only->value) > own)
               ? only
               : top;
}

static bool add_weight(finder *f, const char *name, const tg_pickled *tensor, tg_error *err) {
    if (!tg_check_limit(f->path, "tensors", f->weights->list.count + 1, TG_MAX_TENSORS, err))
        return false;
    tg_torch_weight *weight = TG_PUSH(f->arena, &f->weights->list, err);
    if (weight)
        *weight = (tg_torch_weight){name, tensor};
    return weight != NULL;
}

static bool check_key(const finder *f, const char *key, tg_error *err) {
    size_t length = strlen(key);
    return tg_check_limit(f->path, "bytes in a tensor's name", length, TG_MAX_NAME_BYTES, err) &&
           ((length > 0 && tg_utf8_valid(key, length)) ||
            tg_fail(err, TG_ERROR_UNSUPPORTED,
                    "%s: one of its tensors has a key that is not text; save the model's "
                    "state_dict() instead",
                    f->path));
}

static bool add_state_dict(finder *f, const tg_pickled *dictionary, tg_error *err) {
    for (size_t i = 0; i < tg_entry_count(dictionary); i++) {
        const char *key = tg_entry_key(dictionary, i);
        const tg_pickled *value = tg_entry_value(dictionary, i);
        if (tg_is_torch_tensor(value) &&
            !(check_key(f, key, err) && add_weight(f, key, value, err)))
            return false;
    }
    return true;
}

// A dictionary or list of a tree that is being read.
typedef struct {
    const tg_pickled *value;
    size_t next;        // the entry or item to read next
    size_t name_length; // of the keys that lead to it
} branch;

// Appends the key of the branch's next child to `name`, and returns the child. Returns NULL for a
// child that is not read: one with nothing in it, and a container whose key is not usable.
static const tg_pickled *take_child(const finder *f, branch *parent, char *name, size_t size) {
    size_t position = parent->next++;
    bool keyed = parent->value->kind == TG_PICKLED_OBJECT;
    const tg_pickled *key = keyed ? parent->value->items.items[2 * position] : NULL;
    const tg_pickled *child = parent->value->items.items[keyed ? 2 * position + 1 : position];
    const tg_place *place = f->place_of[child->id];
    bool tensor = tg_is_torch_tensor(child);
    if (!place || (!tensor && (place->training_state || place->ema != f->weights->chosen->ema)))
        return NULL;
    size_t start = parent->name_length;
    if (start > 0)
        name[start++] = '.';
    if (!keyed || key->kind == TG_PICKLED_INTEGER) {
        (void)snprintf(name + start, size - start, "%" PRId64,
                       keyed ? key->integer : (int64_t)position);
    } else {
        (void)snprintf(name + start, size - start, "%.*s", (int)size,
                       tg_entry_key(parent->value, position));
    }
    if (!name[start])
        name[0] = '\0';
    return tensor || (name[0] && strlen(name) < TG_MAX_NAME_BYTES) ? child : NULL;
}

static bool is_open(const branch *branches, size_t depth, const tg_pickled *value) {
    for (size_t i = 0; i < depth; i++)
        if (branches[i].value == value)
            return true;
    return false;
}

// A branch that is used twice, as a tied layer is, is read under both names.
static bool add_tree(finder *f, const tg_pickled *tree, tg_error *err) {
    char name[TG_MAX_NAME_BYTES + 2] = "";
    branch branches[TG_MAX_PICKLE_DEPTH] = {{.value = tree}};
    for (size_t depth = 1; depth > 0;) {
        branch *parent = &branches[depth - 1];
        size_t width = parent->value->kind == TG_PICKLED_OBJECT ? 2 : 1;
        if (parent->next == parent->value->items.count / width) {
            depth--;
            continue;
        }
        if (!tg_check_limit(f->path, "pickled values", ++f->steps, TG_MAX_PICKLE_VALUES, err))
            return false;
        char child_name[sizeof name];
        memcpy(child_name, name, parent->name_length);
        const tg_pickled *child = take_child(f, parent, child_name, sizeof child_name);
        if (child && tg_is_torch_tensor(child)) {
            const char *copy = tg_arena_text(f->arena, child_name, strlen(child_name), err);
            if (!copy || !check_key(f, copy, err) || !add_weight(f, copy, child, err))
                return false;
        } else if (child && depth < TG_COUNT(branches) && !is_open(branches, depth, child)) {
            branches[depth] = (branch){.value = child, .name_length = strlen(child_name)};
            memcpy(name, child_name, branches[depth++].name_length);
        }
    }
    return true;
}

// A tensor that was saved alone takes the name of its file.
static bool add_bare_tensor(finder *f, const tg_pickled *value, tg_error *err) {
    const char *file_name = tg_path_name(f->path);
    const char *dot = strrchr(file_name, '.');
    size_t length = dot && dot > file_name ? (size_t)(dot - file_name) : strlen(file_name);
    const char *name = tg_utf8_valid(file_name, length)
                           ? tg_arena_text(f->arena, file_name, length, err)
                           : "tensor";
    return name && add_weight(f, name, value, err);
}

static bool check_not_an_object(const finder *f, const tg_pickled *root, tg_error *err) {
    const tg_pickled *class = root->kind == TG_PICKLED_OBJECT ? root->callee : NULL;
    return tg_entry_count(root) > 0 || !class || class->kind != TG_PICKLED_GLOBAL ||
           tg_starts_with(class->text, "collections.") ||
           tg_fail(err, TG_ERROR_UNSUPPORTED,
                   "%s: it holds a Python object (%s), not a dictionary of tensors; save the "
                   "model's state_dict() instead",
                   f->path, class->text);
}

// Like ComfyUI, this looks only under "state_dict" if that is there.
static bool choose_and_add(finder *f, const tg_pickle *pickle, tg_error *err) {
    const tg_place *top = f->weights->places;
    const tg_pickled *named = tg_entry_find(pickle->root, "state_dict");
    if (named && tg_entry_count(named) > 0) {
        f->weights->chosen = f->place_of[named->id];
        if (first_dotted_key(named))
            return add_state_dict(f, named, err);
        top = tg_pickle_walk(f->arena, pickle, named, err);
    }
    const tg_place *found;
    if (!top || !find_state_dict(f, top, &found, err))
        return false;
    if (!found && first_dotted_key(top->value))
        found = top;
    bool flat = found != NULL;
    if (!found && !(found = find_tree(top, false)) && !(found = find_tree(top, true)))
        found = top;
    f->weights->chosen = f->place_of[found->value->id];
    return (flat ? add_state_dict : add_tree)(f, found->value, err);
}

bool tg_torch_weights_find(tg_arena *arena, const tg_pickle *pickle, const char *path,
                           tg_torch_weights *weights, tg_error *err) {
    finder f = {.arena = arena, .path = path, .weights = weights};
    *weights = (tg_torch_weights){.places = tg_pickle_walk(arena, pickle, pickle->root, err)};
    weights->chosen = weights->places;
    f.place_of = weights->places ? TG_NEW(arena, const tg_place *, pickle->value_count, err) : NULL;
    if (!f.place_of)
        return false;
    for (const tg_place *place = weights->places; place; place = place->next)
        f.place_of[place->value->id] = place;
    if (tg_is_torch_tensor(pickle->root))
        return add_bare_tensor(&f, pickle->root, err);
    return check_not_an_object(&f, pickle->root, err) && choose_and_add(&f, pickle, err);
}
