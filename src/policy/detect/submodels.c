// Splitting a checkpoint into its networks by the prefixes of their names, and recognising each.
#include "base/text.h"
#include "policy/arrange/common/draft.h"
#include "policy/family/detect.h"
#include "tensor/prefixes.h"

#include <string.h>

// The longest component prefix that `name` has, or NULL. `*length` includes a named prefix's word.
static const tg_component_prefix *find_prefix(const tg_policy *policy, const char *name,
                                              size_t *length) {
    const tg_component_prefix *found = NULL;
    for (size_t i = 0; i < policy->prefixes.count; i++) {
        const tg_component_prefix *prefix = &policy->prefixes.items[i];
        if (!tg_starts_with(name, prefix->start) ||
            (found && strlen(found->start) > strlen(prefix->start)))
            continue;
        size_t end = strlen(prefix->start);
        // A checkpoint with one such network may leave out the word, as in "text_encoders.model.".
        if (prefix->named && !tg_starts_with(name + end, "model."))
            end += strcspn(name + end, ".") + 1;
        if (name[end - 1] == '.' && name[end] != '\0') {
            found = prefix;
            *length = end;
        }
    }
    return found;
}

static bool add_submodel(tg_arranger *a, const tg_component_prefix *kind, const char *name,
                         size_t length) {
    size_t skipped = length > strlen(kind->start) ? strlen(kind->start) : 0;
    tg_submodel *submodel = TG_PUSH(a->arena, &a->outline->submodels, a->err);
    if (!submodel)
        return false;
    submodel->component = kind->component;
    submodel->keeps_prefix = kind->kept;
    submodel->prefix = submodel->full_prefix = tg_arena_text(a->arena, name, length, a->err);
    submodel->name = tg_arena_text(a->arena, name + skipped, length - skipped - 1, a->err);
    return submodel->prefix && submodel->name;
}

// Such a network's tokenizer has no further dot in its name, and so seems to have no prefix.
static void adopt_leaves(tg_arranger *a, const tg_index *by_prefix) {
    for (size_t i = 0; by_prefix->count > 0 && i < a->model->tensors.count; i++) {
        const char *name = a->model->tensors.items[i].name, *dot = strrchr(name, '.');
        size_t position = dot && a->submodel_of[i] == 0
                              ? tg_index_find_joined(by_prefix, name, (size_t)(dot + 1 - name), "")
                              : TG_NOT_FOUND;
        if (position != TG_NOT_FOUND)
            a->submodel_of[i] = (uint32_t)position;
    }
}

// Submodel 0 takes every tensor that has no component's prefix.
static bool split(tg_arranger *a, const tg_policy *policy) {
    tg_index by_prefix = {0};
    a->submodel_of = TG_NEW(a->scratch, uint32_t, a->model->tensors.count, a->err);
    tg_submodel *unprefixed =
        a->submodel_of ? TG_PUSH(a->arena, &a->outline->submodels, a->err) : NULL;
    if (!unprefixed)
        return false;
    *unprefixed = (tg_submodel){.name = "", .prefix = "", .full_prefix = ""};
    for (size_t i = 0; i < a->model->tensors.count; i++) {
        const char *name = a->model->tensors.items[i].name;
        size_t length = 0;
        const tg_component_prefix *kind = find_prefix(policy, name, &length);
        if (!kind)
            continue;
        size_t position = tg_index_find_joined(&by_prefix, name, length, "");
        if (position == TG_NOT_FOUND) {
            position = a->outline->submodels.count;
            if (!add_submodel(a, kind, name, length) ||
                !tg_index_put(a->scratch, &by_prefix, a->outline->submodels.items[position].prefix,
                              position, a->err))
                return false;
        }
        a->submodel_of[i] = (uint32_t)position;
    }
    adopt_leaves(a, &by_prefix);
    return true;
}

// How many matrices and kernels of submodel 0 have names that start with `prefix`.
static size_t count_weights(const tg_arranger *a, const char *prefix) {
    size_t count = 0;
    for (size_t i = 0; i < a->model->tensors.count; i++) {
        const tg_tensor *tensor = &a->model->tensors.items[i];
        count += a->submodel_of[i] == 0 && tensor->shape.rank > 1 &&
                 tg_starts_with(tensor->name, prefix);
    }
    return count;
}

// Removes submodel 0, which holds no weights. Its tensors, such as markers, join the next one.
static void remove_unprefixed(tg_arranger *a) {
    a->outline->submodels.items++;
    a->outline->submodels.count--;
    a->outline->submodels.capacity--;
    for (size_t i = 0; i < a->model->tensors.count; i++)
        a->submodel_of[i] -= a->submodel_of[i] > 0;
}

typedef struct {
    const tg_policy *policy;
    const tg_family *only; // NULL, or the one family to consider
    tg_scope scope;
    const tg_submodel *first; // of the outline's
} detector;

// A family that the user names is renamed even if its naming has no place for some tensors.
static bool matches(const detector *d, const tg_family *family, const tg_scope *scope,
                    tg_submodel *submodel) {
    tg_near_miss miss = {0};
    bool matched = tg_family_matches(family, scope, &submodel->naming, &miss);
    if (d->only && !submodel->naming)
        submodel->naming = miss.naming;
    if (!submodel->near_miss.family)
        submodel->near_miss = miss;
    return matched || submodel->naming;
}

// Gives the submodel the first family of `component` that the tensors under `prefix` match.
static bool recognise(const detector *d, tg_component component, const char *prefix,
                      tg_submodel *submodel) {
    tg_scope scope = d->scope;
    scope.prefix = prefix;
    scope.submodel = (uint32_t)(submodel - d->first);
    for (size_t i = 0; i < d->policy->families.count; i++) {
        const tg_family *family = d->policy->families.items[i];
        // A family with an engine of its own is never under a component's prefix.
        bool eligible = !family->abstract && family->component == component &&
                        (!family->engine.runtime || submodel->name[0] == '\0');
        if (eligible && (!d->only || family == d->only) && matches(d, family, &scope, submodel)) {
            submodel->family = family;
            submodel->component = component;
            submodel->full_prefix = prefix;
            return true;
        }
    }
    return false;
}

// The prefix of a denoiser that was not recognised: the usual one, or one that all weights share.
static const char *guess_denoiser_prefix(const tg_arranger *a) {
    if (count_weights(a, TG_DENOISER_PREFIX) > 0)
        return TG_DENOISER_PREFIX;
    size_t weights = count_weights(a, "");
    for (size_t i = 1; weights > 0 && i < TG_FIRST_AMBIGUOUS_PREFIX; i++)
        if (count_weights(a, tg_denoiser_prefixes[i]) == weights)
            return tg_denoiser_prefixes[i];
    return "";
}

static bool takes_timestep(const tg_arranger *a) {
    for (size_t i = 0; i < a->model->tensors.count; i++)
        if (a->submodel_of[i] == 0 && tg_names_timestep_layer(a->model->tensors.items[i].name))
            return true;
    return false;
}

// A pipeline's denoiser gets the usual prefix, whichever its file gave it already.
static bool recognise_denoiser(const tg_arranger *a, const detector *d, tg_submodel *submodel,
                               bool *known) {
    for (size_t i = 0; !*known && i < TG_DENOISER_PREFIX_COUNT; i++)
        *known = recognise(d, TG_DENOISER, tg_denoiser_prefixes[i], submodel);
    bool prefixed = !*known && count_weights(a, TG_DENOISER_PREFIX) > 0;
    for (size_t i = 1; prefixed && !*known && i < TG_FIRST_AMBIGUOUS_PREFIX; i++) {
        const char *prefix =
            tg_arena_format(a->arena, a->err, TG_DENOISER_PREFIX "%s", tg_denoiser_prefixes[i]);
        if (!prefix)
            return false;
        *known = recognise(d, TG_DENOISER, prefix, submodel);
    }
    return true;
}

static bool identify_unprefixed(const tg_arranger *a, const detector *d, tg_submodel *submodel) {
    bool known = false;
    if (!recognise_denoiser(a, d, submodel, &known))
        return false;
    // Some denoisers are built around a language model, and have all of its names.
    if (!known && (d->only || !takes_timestep(a)))
        known = recognise(d, TG_TEXT_ENCODER, "", submodel);
    for (int component = TG_TEXT_ENCODER + 1; !known && component < TG_COMPONENT_COUNT; component++)
        known = recognise(d, (tg_component)component, "", submodel);
    if (!known) {
        submodel->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
        submodel->component = submodel->family->component;
        // Beside a text encoder or a VAE, the unprefixed network is the denoiser.
        if (tg_family_is_generic(submodel->family) && a->outline->submodels.count == 1 &&
            count_weights(a, TG_DENOISER_PREFIX) == 0 && tg_looks_like_text_encoder(a->model))
            submodel->component = TG_TEXT_ENCODER;
        submodel->full_prefix = submodel->component == TG_DENOISER ? guess_denoiser_prefix(a) : "";
    }
    submodel->prefix = submodel->full_prefix;
    return true;
}

// LTX-2's projection is a network of its own beside a denoiser, but a part of a lone text encoder.
static void join_kept_parts(tg_arranger *a) {
    tg_outline *outline = a->outline;
    if (outline->submodels.count != 2 || outline->submodels.items[0].component != TG_TEXT_ENCODER ||
        !outline->submodels.items[1].keeps_prefix)
        return;
    outline->submodels.count = 1;
    memset(a->submodel_of, 0, a->model->tensors.count * sizeof *a->submodel_of);
}

static bool identify_prefixed(tg_arranger *a, const detector *d, tg_submodel *submodel) {
    submodel->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
    for (size_t i = 0; i < d->policy->wrappers.count; i++) {
        const char *prefix = tg_arena_format(a->arena, a->err, "%s%s", submodel->prefix,
                                             d->policy->wrappers.items[i]);
        if (!prefix)
            return false;
        if (recognise(d, submodel->component, prefix, submodel))
            break;
    }
    return true;
}

// --arch applies to the prefixed submodels of its family's component if there are any, and
// otherwise of the unprefixed tensors. It changes nothing if a submodel is of that family already.
static bool force_family(tg_arranger *a, const detector *d, bool has_unprefixed) {
    tg_submodel *submodels = a->outline->submodels.items;
    size_t count = a->outline->submodels.count;
    bool generic = tg_family_is_generic(d->only), applied = false;
    for (size_t i = 0; i < count; i++)
        if (submodels[i].family == d->only && !generic && submodels[i].near_miss.family != d->only)
            return true;
    for (size_t i = has_unprefixed; i < count; i++) {
        if (generic ? has_unprefixed : submodels[i].component != d->only->component)
            continue;
        if (!identify_prefixed(a, d, &submodels[i]))
            return false;
        applied = true;
    }
    if (!applied && has_unprefixed)
        return identify_unprefixed(a, d, &submodels[0]);
    return applied ||
           tg_fail(a->err, TG_ERROR_USAGE,
                   "%s: --arch %s is for a %s, and the file has none; leave the option out",
                   a->path, d->only->name, tg_component_name(d->only->component));
}

bool tg_find_submodels(tg_arranger *a, const tg_policy *policy, const tg_family *forced) {
    detector d = {policy, NULL, {.model = a->model}, NULL};
    if (!split(a, policy))
        return false;
    d.scope.submodel_of = a->submodel_of;
    d.first = a->outline->submodels.items;
    bool has_unprefixed = a->outline->submodels.count == 1 || count_weights(a, "") > 0;
    if (!has_unprefixed)
        remove_unprefixed(a);
    else if (identify_unprefixed(a, &d, &a->outline->submodels.items[0]))
        join_kept_parts(a);
    else
        return false;
    d.first = a->outline->submodels.items;
    for (size_t i = has_unprefixed; i < a->outline->submodels.count; i++)
        if (!identify_prefixed(a, &d, &a->outline->submodels.items[i]))
            return false;
    for (size_t i = 0; i < a->outline->submodels.count; i++)
        a->outline->submodels.items[i].detected = a->outline->submodels.items[i].family;
    d.only = forced;
    return !forced || force_family(a, &d, has_unprefixed);
}
