#include "verify/diff/diff.h"

#include "policy/arrange/arrange.h"
#include "policy/detect/head_order.h"
#include "policy/outline/lookup.h"
#include "policy/runtime/runtime.h"

typedef enum {
    AS_STORED,
    FOR_DIFFUSION,
    FOR_LLAMACPP,
    NAMING_COUNT
} naming;

typedef struct {
    const tg_description *description;
    const tg_outline *stored;
    // These are for one naming.
    TG_LIST(const tg_output_tensor *) tensors;
    tg_index index;
    const tg_output_tensor **partners; // NULL where the other side has none
} side;

static bool describe(tg_arena *arena, const tg_model *model, const tg_policy *policy, side *s,
                     tg_error *err) {
    s->description = tg_describe_model(arena, model, policy, NULL, err);
    model = s->description ? tg_restore_head_order(arena, model, s->description, err) : NULL;
    s->stored = model ? tg_outline_as_stored(arena, model, s->description, NULL, err) : NULL;
    return s->stored != NULL;
}

static const tg_outline *outline_under(tg_arena *arena, const side *s, naming names,
                                       tg_error *err) {
    if (names == AS_STORED)
        return s->stored;
    if (names == FOR_DIFFUSION)
        return tg_arrange_names(arena, s->stored->model, s->description, err);
    tg_request request = {.policy = s->description->policy,
                          .runtimes = tg_runtimes_for_language_models()};
    return tg_arrange(arena, s->stored->model, s->description, &request, err);
}

static bool add_tensor(tg_arena *arena, side *s, const tg_output_tensor *tensor, tg_error *err) {
    const tg_output_tensor **added = TG_PUSH(arena, &s->tensors, err);
    if (added)
        *added = tensor;
    return added && tg_index_put(arena, &s->index, tensor->name, s->tensors.count - 1, err);
}

// What the naming has no place for takes part as it stands.
static bool list_tensors(tg_arena *arena, side *s, naming names, tg_error *err) {
    *s = (side){.description = s->description, .stored = s->stored};
    const tg_outline *outline = outline_under(arena, s, names, err);
    bool ok = outline != NULL;
    for (size_t i = 0; ok && i < outline->tensors.count; i++)
        ok = add_tensor(arena, s, &outline->tensors.items[i], err);
    for (size_t i = 0; ok && names != AS_STORED && i < outline->dropped.count; i++) {
        size_t at = tg_index_find(&s->stored->index, outline->dropped.items[i].name);
        ok = at == TG_NOT_FOUND || add_tensor(arena, s, &s->stored->tensors.items[at], err);
    }
    s->partners = ok ? TG_NEW(arena, const tg_output_tensor *, s->tensors.count, err) : NULL;
    return s->partners != NULL;
}

static bool find_partners(tg_arena *arena, side *from, side *in, bool by_any_name, tg_error *err) {
    for (size_t i = 0; i < from->tensors.count; i++) {
        const tg_output_tensor *tensor = from->tensors.items[i];
        if (from->partners[i])
            continue;
        size_t at = tg_index_find(&in->index, tensor->name);
        if (by_any_name && !tg_look_up_tensor(arena, tensor, &in->index, &at, err))
            return false;
        if (at != TG_NOT_FOUND && !in->partners[at]) {
            from->partners[i] = in->tensors.items[at];
            in->partners[at] = tensor;
        }
    }
    return true;
}

static bool collect(tg_arena *arena, const side sides[2], tg_diff *diff, tg_error *err) {
    for (size_t s = 0; s < 2; s++) {
        for (size_t i = 0; i < sides[s].tensors.count; i++) {
            const tg_output_tensor *tensor = sides[s].tensors.items[i];
            const tg_output_tensor *partner = sides[s].partners[i];
            if (!partner) {
                if (!tg_strings_add(arena, &diff->only_in[s], tensor->name, err))
                    return false;
            } else if (s == 0) {
                partner = tg_tensor_transformed(arena, partner, tensor->transforms, err);
                tg_shared_tensor *shared = partner ? TG_PUSH(arena, &diff->shared, err) : NULL;
                if (!shared)
                    return false;
                *shared = (tg_shared_tensor){.sides = {tensor, partner}};
            }
        }
    }
    return true;
}

static size_t count_alone(const tg_diff *diff) {
    return diff->only_in[0].count + diff->only_in[1].count;
}

bool tg_diff_pair(tg_arena *arena, const tg_model *const models[2], const tg_policy *policy,
                  tg_diff *diff, tg_error *err) {
    side sides[2] = {0}, *a = &sides[0], *b = &sides[1];
    if (!describe(arena, models[0], policy, a, err) || !describe(arena, models[1], policy, b, err))
        return false;
    bool has_llamacpp_file = tg_is_llama_cpp_metadata(&models[0]->metadata) ||
                             tg_is_llama_cpp_metadata(&models[1]->metadata);
    for (naming names = AS_STORED; names < NAMING_COUNT; names++) {
        if (names == FOR_LLAMACPP && !has_llamacpp_file)
            continue;
        if (!list_tensors(arena, a, names, err) || !list_tensors(arena, b, names, err)) {
            // A model that can't take these names is compared under others.
            if (names == AS_STORED || tg_error_is_of_machine(err))
                return false;
            continue;
        }
        tg_diff tried = {0};
        if (!find_partners(arena, a, b, false, err) || !find_partners(arena, a, b, true, err) ||
            !find_partners(arena, b, a, true, err) || !collect(arena, sides, &tried, err))
            return false;
        if (names == AS_STORED || count_alone(&tried) < count_alone(diff))
            *diff = tried;
        if (count_alone(diff) == 0)
            break;
    }
    return true;
}
