#include "read/checkpoint/unwrap.h"

#include "base/text.h"
#include "read/checkpoint/ema.h"

#include <string.h>

enum {
    // For the wrappers whose names a model's own layers can have too:
    FEWEST_WRAPPED_MATRICES = 3, // a single block of Flux has this many
    MOST_NESTED_WRAPPERS = 4,
    MOST_WRAPPED_MODULES = 512, // each takes a pass over all tensors
};

// The attributes under which wrappers keep the module that they wrap. No model uses these names.
static const char *const private_wrappers[] = {
    "_orig_mod.",                  // torch.compile
    "_fsdp_wrapped_module.",       // FSDP
    "_fpw_module.",                // FairScale's FSDP
    "_checkpoint_wrapped_module.", // activation checkpointing and offloading
    "_forward_module.",            // Lightning
    "_original_module.",           // Lightning Fabric
};

// Those that a model's own layers can be named too.
static const char *const common_wrappers[] = {
    "module.",       // DDP, DataParallel, DeepSpeed and AveragedModel
    "online_model.", // ema-pytorch
};

typedef struct {
    tg_arena *arena;
    tg_arena scratch;
    const tg_checkpoint *saved;
    // Shares the saved checkpoint's tensors until one of them changes.
    tg_checkpoint *result;
    const char **saved_names; // for each tensor of the result; NULL while they are shared
} unwrapper;

// Finds the first part of a name that is one of `wrappers`, and its length with the dot.
static const char *find_wrapper(const char *name, const char *const *wrappers, size_t count,
                                size_t *length) {
    for (const char *dot; (dot = strchr(name, '.')) != NULL; name = dot + 1)
        for (size_t i = 0; i < count && dot[1]; i++)
            if (tg_starts_with(name, wrappers[i])) {
                *length = (size_t)(dot - name) + 1;
                return name;
            }
    return NULL;
}

static bool own_tensors(unwrapper *u, tg_error *err) {
    if (u->saved_names)
        return true;
    tg_raw_tensors *tensors = &u->result->tensors;
    tensors->items = TG_NEW(u->arena, tg_raw_tensor, tensors->count, err);
    tensors->capacity = tensors->count;
    u->saved_names = tensors->items ? TG_NEW(&u->scratch, const char *, tensors->count, err) : NULL;
    for (size_t i = 0; u->saved_names && i < tensors->count; i++) {
        tensors->items[i] = u->saved->tensors.items[i];
        u->saved_names[i] = tensors->items[i].name;
    }
    return u->saved_names != NULL;
}

static bool index_names(unwrapper *u, tg_error *err) {
    tg_raw_tensors *tensors = &u->result->tensors;
    if (!u->saved_names)
        return true;
    tensors->index = (tg_index){0};
    for (size_t i = 0; i < tensors->count; i++) {
        const tg_raw_tensor *raw = &tensors->items[i];
        size_t other = tg_index_find(&tensors->index, raw->name);
        if (other != TG_NOT_FOUND)
            return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, raw->file->path, u->saved_names[i],
                                  "it and '%s' are both '%s' without their training wrappers; "
                                  "save the state_dict() of the unwrapped model",
                                  u->saved_names[other], raw->name);
        if (!tg_index_put(u->arena, &tensors->index, raw->name, i, err))
            return false;
    }
    return true;
}

static bool remove_private_wrappers(unwrapper *u, tg_error *err) {
    for (size_t i = 0; i < u->result->tensors.count; i++) {
        const char *name = u->result->tensors.items[i].name;
        size_t length;
        if (!find_wrapper(name, private_wrappers, TG_COUNT(private_wrappers), &length))
            continue;
        char *copy = own_tensors(u, err) ? tg_arena_text(u->arena, name, strlen(name), err) : NULL;
        if (!copy)
            return false;
        for (const char *at = copy;
             (at = find_wrapper(at, private_wrappers, TG_COUNT(private_wrappers), &length));)
            memmove(copy + (at - copy), at + length, strlen(at + length) + 1);
        u->result->tensors.items[i].name = copy;
    }
    return index_names(u, err);
}

static size_t count_block_numbers(const char *text, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] >= '0' && text[i] <= '9' && (i == 0 || text[i - 1] == '.');
    return count;
}

// Whether a name's first `length` bytes could name a network, or a block of its outermost stack.
static bool may_be_wrapped(const char *name, size_t length) {
    size_t numbers = count_block_numbers(name, length);
    return numbers == 0 || (numbers == 1 && name[length - 2] >= '0' && name[length - 2] <= '9');
}

// Whether the part of `name` from `start` to `end` is a wrapper: its parent has no matrix outside
// it, and it holds a whole model or several layers. A layer that is really called "module" has
// siblings, or is small.
static bool is_wrapper(const tg_raw_tensors *tensors, const char *name, size_t start, size_t end) {
    size_t matrices = 0;
    for (size_t i = 0; i < tensors->count; i++) {
        const tg_raw_tensor *raw = &tensors->items[i];
        if (raw->shape.rank < 2 || strncmp(raw->name, name, start) != 0)
            continue;
        if (strncmp(raw->name, name, end) != 0)
            return false;
        matrices++;
    }
    return start == 0 || matrices >= FEWEST_WRAPPED_MATRICES;
}

// The bytes of a name that are to be removed.
typedef struct {
    size_t start, end;
} name_part;

// Finds the first of the common wrappers in each name, where it is one.
static bool find_common_wrappers(unwrapper *u, name_part *parts, bool *found, tg_error *err) {
    const tg_raw_tensors *tensors = &u->result->tensors;
    tg_index verdicts = {0}; // from a name up to such a part, to whether that is a wrapper
    for (size_t i = 0; i < tensors->count; i++) {
        const char *name = tensors->items[i].name;
        size_t length;
        const char *at = find_wrapper(name, common_wrappers, TG_COUNT(common_wrappers), &length);
        if (!at || !may_be_wrapped(name, (size_t)(at - name)))
            continue;
        name_part part = {(size_t)(at - name), (size_t)(at - name) + length};
        size_t verdict = tg_index_find_joined(&verdicts, name, part.end, "");
        if (verdict == TG_NOT_FOUND && verdicts.count < MOST_WRAPPED_MODULES) {
            verdict = is_wrapper(tensors, name, part.start, part.end);
            const char *key = tg_arena_text(&u->scratch, name, part.end, err);
            if (!key || !tg_index_put(&u->scratch, &verdicts, key, verdict, err))
                return false;
        }
        if (verdict == true) {
            parts[i] = part;
            *found = true;
        }
    }
    return true;
}

static bool remove_common_wrappers(unwrapper *u, bool *changed, tg_error *err) {
    tg_raw_tensors *tensors = &u->result->tensors;
    name_part *parts = TG_NEW(&u->scratch, name_part, tensors->count, err);
    *changed = false;
    if (!parts || !find_common_wrappers(u, parts, changed, err))
        return false;
    if (!*changed)
        return true;
    if (!own_tensors(u, err))
        return false;
    for (size_t i = 0; i < tensors->count; i++) {
        const char **name = &tensors->items[i].name;
        if (parts[i].end > 0)
            *name = tg_arena_format(u->arena, err, "%.*s%s", (int)parts[i].start, *name,
                                    *name + parts[i].end);
        if (!*name)
            return false;
    }
    return index_names(u, err);
}

static bool drop_ema_copies(unwrapper *u, tg_error *err) {
    tg_raw_tensors *tensors = &u->result->tensors;
    bool *is_copy = TG_NEW(&u->scratch, bool, tensors->count, err);
    size_t notices = u->result->notices.count;
    if (!is_copy || !tg_find_ema_copies(u->arena, u->result, is_copy, err))
        return false;
    if (u->result->notices.count == notices)
        return true;
    if (!own_tensors(u, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < tensors->count; i++) {
        if (!is_copy[i]) {
            tensors->items[kept] = tensors->items[i];
            u->saved_names[kept++] = u->saved_names[i];
            continue;
        }
        tg_dropped *dropped = TG_PUSH(u->arena, &u->result->dropped, err);
        if (!dropped)
            return false;
        *dropped = (tg_dropped){u->saved_names[i], TG_EMA_REASON};
    }
    tensors->count = kept;
    return index_names(u, err);
}

// Adds the saved names to the index, and a note that says what changed.
static bool record_renames(unwrapper *u, tg_error *err) {
    tg_raw_tensors *tensors = &u->result->tensors;
    size_t count = 0;
    size_t example = 0;
    for (size_t i = 0; i < tensors->count; i++) {
        const char *saved = u->saved_names[i];
        if (saved != tensors->items[i].name && count++ == 0)
            example = i;
        if (tg_index_find(&tensors->index, saved) == TG_NOT_FOUND &&
            !tg_index_put(u->arena, &tensors->index, saved, i, err))
            return false;
    }
    return count == 0 ||
           tg_notice_add(u->arena, &u->result->notices, err, TG_NOTICE_WRAPPERS_REMOVED,
                         "%s: training wrappers were removed from %zu name%s: '%s' is read as '%s'",
                         u->saved->path, count, count == 1 ? "" : "s", u->saved_names[example],
                         tensors->items[example].name);
}

static bool unwrap(unwrapper *u, tg_error *err) {
    // With no spare room, the lists are copied before anything is added to them.
    u->result->notices.capacity = u->result->notices.count;
    u->result->dropped.capacity = u->result->dropped.count;
    if (!remove_private_wrappers(u, err) || !drop_ema_copies(u, err))
        return false;
    bool changed = true;
    for (int i = 0; changed && i < MOST_NESTED_WRAPPERS; i++)
        if (!remove_common_wrappers(u, &changed, err))
            return false;
    return !u->saved_names || record_renames(u, err);
}

static const tg_checkpoint *unwrapped(tg_arena *arena, const tg_checkpoint *saved, tg_error *err) {
    unwrapper u = {.arena = arena, .saved = saved, .result = TG_NEW(arena, tg_checkpoint, 1, err)};
    if (!u.result)
        return NULL;
    *u.result = *saved;
    u.result->as_saved = saved;
    const tg_checkpoint *result = !unwrap(&u, err) ? NULL : u.saved_names ? u.result : saved;
    tg_arena_free(&u.scratch);
    return result;
}

static bool refuse_flattened(const tg_raw_tensors *tensors, tg_error *err) {
    for (size_t i = 0; i < tensors->count; i++) {
        const tg_raw_tensor *raw = &tensors->items[i];
        if (raw->shape.rank == 1 &&
            (tg_ends_with(raw->name, "flat_param") || tg_ends_with(raw->name, "flat_param_0")))
            return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                                  "it holds weights that FSDP flattened, without their names and "
                                  "shapes; save the model with FULL_STATE_DICT");
    }
    return true;
}

const tg_checkpoint *tg_checkpoint_unwrap(tg_arena *arena, const tg_checkpoint *saved,
                                          tg_error *err) {
    if (saved->container == TG_GGUF)
        return saved;
    const tg_checkpoint *result = unwrapped(arena, saved, err);
    return result && refuse_flattened(&result->tensors, err) ? result : NULL;
}

bool tg_checkpoint_is_wrapped(const tg_checkpoint *checkpoint, bool *wrapped, tg_error *err) {
    tg_arena scratch = {0};
    const tg_checkpoint *result = unwrapped(&scratch, checkpoint, err);
    *wrapped = result != checkpoint;
    bool ok = result || err->code != TG_ERROR_MEMORY;
    tg_arena_free(&scratch);
    return ok;
}
