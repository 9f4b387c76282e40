// A name alone proves nothing, since some models have layers called "ema". The tensors under such a
// name are a copy only if they repeat the names and shapes of those under another prefix. Stable
// Diffusion's `model_ema.*` has no dots left in its names, and is dropped by the families instead.
#include "read/checkpoint/ema.h"

#include "base/text.h"

#include <string.h>

enum {
    MOST_COMPARISONS = 64 // each takes a pass over all tensors
};

// The start of a tensor's name, with its last dot.
typedef struct {
    const char *text;
    size_t length;
} prefix;

typedef struct {
    const tg_raw_tensors *tensors;
    size_t comparisons;
} search;

static bool is_under(const tg_raw_tensor *raw, prefix start) {
    return strncmp(raw->name, start.text, start.length) == 0;
}

// A name up to its first part that has the word "ema". Empty if there is none, or if a block's
// number comes first.
static prefix ema_prefix(const char *name) {
    for (const char *part = name, *dot; (dot = strchr(part, '.')) != NULL; part = dot + 1) {
        if (tg_has_word(part, (size_t)(dot - part), "ema"))
            return (prefix){name, (size_t)(dot - name) + 1};
        if (*part >= '0' && *part <= '9')
            break;
    }
    return (prefix){name, 0};
}

// Whether every matrix under `copy` is also under `original`, and they are most of those there.
// A few small layers can be alike by chance, so they must also be a good part of the checkpoint.
static bool repeats(search *s, prefix copy, prefix original) {
    size_t twins = 0;
    size_t originals = 0;
    size_t matrices = 0;
    s->comparisons++;
    for (size_t i = 0; i < s->tensors->count; i++) {
        const tg_raw_tensor *raw = &s->tensors->items[i];
        if (raw->shape.rank < 2)
            continue;
        matrices++;
        if (!is_under(raw, copy)) {
            originals += is_under(raw, original) && ema_prefix(raw->name).length == 0;
            continue;
        }
        size_t twin = tg_index_find_joined(&s->tensors->index, original.text, original.length,
                                           raw->name + copy.length);
        if (twin == TG_NOT_FOUND || !tg_shape_equal(&raw->shape, &s->tensors->items[twin].shape))
            return false;
        twins++;
    }
    return 2 * twins > originals && 8 * twins >= matrices && (twins > 2 || 2 * twins == matrices);
}

// `copy` is a prefix of one of the copy's matrices, whose twin gives the original's prefix.
static bool find_original(search *s, prefix copy, prefix *original) {
    const char *rest = copy.text + copy.length;
    s->comparisons++;
    for (size_t i = 0; i < s->tensors->count && s->comparisons < MOST_COMPARISONS; i++) {
        const char *name = s->tensors->items[i].name;
        if (!tg_ends_with(name, rest) || ema_prefix(name).length > 0)
            continue;
        *original = (prefix){name, strlen(name) - strlen(rest)};
        if ((original->length == 0 || name[original->length - 1] == '.') &&
            repeats(s, copy, *original))
            return true;
    }
    return false;
}

// The averaged model may be one level further down, as in "ema.module." and "ema.shadow.".
static bool find_original_at_either_level(search *s, prefix copy, prefix *original) {
    const char *dot = strchr(copy.text + copy.length, '.');
    return find_original(s, copy, original) ||
           (dot && find_original(s, (prefix){copy.text, (size_t)(dot - copy.text) + 1}, original));
}

bool tg_find_ema_copies(tg_arena *arena, tg_checkpoint *checkpoint, bool *is_copy, tg_error *err) {
    const tg_raw_tensors *tensors = &checkpoint->tensors;
    search s = {.tensors = tensors};
    prefix rejected = {"", 0};
    for (size_t i = 0; i < tensors->count && s.comparisons < MOST_COMPARISONS; i++) {
        const tg_raw_tensor *raw = &tensors->items[i];
        prefix copy = ema_prefix(raw->name);
        prefix original;
        if (is_copy[i] || raw->shape.rank < 2 || copy.length == 0 ||
            (rejected.length > 0 && is_under(raw, rejected)))
            continue;
        if (!find_original_at_either_level(&s, copy, &original)) {
            rejected = copy;
            continue;
        }
        for (size_t j = 0; j < tensors->count; j++)
            is_copy[j] |= is_under(&tensors->items[j], copy);
        if (!tg_notice_add(arena, &checkpoint->notices, err, TG_NOTICE_WEIGHTS_CHOSEN,
                           "%s: the weights %s%.*s%s are read; left out (" TG_EMA_REASON
                           "): the tensors under '%.*s'" TG_EMA_ADVICE,
                           checkpoint->path, original.length > 0 ? "under '" : "with no prefix",
                           (int)original.length, original.text, original.length > 0 ? "'" : "",
                           (int)copy.length, copy.text))
            return false;
    }
    return true;
}
