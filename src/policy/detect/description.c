// Splits a checkpoint into its networks by the prefixes of their names, and recognises each.
#include "policy/detect/description.h"

#include "base/buffer.h"
#include "base/text.h"
#include "policy/detect/unknown.h"
#include "policy/family/detect.h"
#include "policy/runtime/runtime.h"
#include "tensor/prefixes.h"

#include <string.h>

typedef struct {
    tg_arena *arena;
    tg_error *err;
    const tg_model *model;
    const tg_policy *policy; // with only the families that may match
    const tg_family *only;   // NULL, or the one family to consider
    tg_description *found;
} detector;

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

static bool add_submodel(const detector *d, const tg_component_prefix *kind, const char *name,
                         size_t length) {
    size_t skipped = length > strlen(kind->start) ? strlen(kind->start) : 0;
    tg_submodel *submodel = TG_PUSH(d->arena, &d->found->submodels, d->err);
    if (!submodel)
        return false;
    submodel->component = kind->component;
    submodel->keeps_prefix = kind->kept;
    submodel->prefix = submodel->full_prefix = tg_arena_text(d->arena, name, length, d->err);
    submodel->name = tg_arena_text(d->arena, name + skipped, length - skipped - 1, d->err);
    return submodel->prefix && submodel->name;
}

// Such a network's tokenizer has no further dot in its name, and so seems to have no prefix.
static void adopt_leaves(const detector *d, const tg_index *by_prefix) {
    for (size_t i = 0; by_prefix->count > 0 && i < d->model->tensors.count; i++) {
        const char *name = d->model->tensors.items[i].name, *dot = strrchr(name, '.');
        size_t position = dot && d->found->submodel_of[i] == 0
                              ? tg_index_find_joined(by_prefix, name, (size_t)(dot + 1 - name), "")
                              : TG_NOT_FOUND;
        if (position != TG_NOT_FOUND)
            d->found->submodel_of[i] = (uint32_t)position;
    }
}

// Submodel 0 takes every tensor that has no component's prefix.
static bool split(const detector *d) {
    tg_index by_prefix = {0};
    d->found->submodel_of = TG_NEW(d->arena, uint32_t, d->model->tensors.count + 1, d->err);
    tg_submodel *unprefixed =
        d->found->submodel_of ? TG_PUSH(d->arena, &d->found->submodels, d->err) : NULL;
    if (!unprefixed)
        return false;
    *unprefixed = (tg_submodel){.name = "", .prefix = "", .full_prefix = ""};
    for (size_t i = 0; i < d->model->tensors.count; i++) {
        const char *name = d->model->tensors.items[i].name;
        size_t length = 0;
        const tg_component_prefix *kind = find_prefix(d->policy, name, &length);
        if (!kind)
            continue;
        size_t position = tg_index_find_joined(&by_prefix, name, length, "");
        if (position == TG_NOT_FOUND) {
            position = d->found->submodels.count;
            if (!add_submodel(d, kind, name, length) ||
                !tg_index_put(d->arena, &by_prefix, d->found->submodels.items[position].prefix,
                              position, d->err))
                return false;
        }
        d->found->submodel_of[i] = (uint32_t)position;
    }
    adopt_leaves(d, &by_prefix);
    return true;
}

// How many matrices and kernels of submodel 0 have names that start with `prefix`.
static size_t count_weights(const detector *d, const char *prefix) {
    size_t count = 0;
    for (size_t i = 0; i < d->model->tensors.count; i++) {
        const tg_tensor *tensor = &d->model->tensors.items[i];
        count += d->found->submodel_of[i] == 0 && tensor->shape.rank > 1 &&
                 tg_starts_with(tensor->name, prefix);
    }
    return count;
}

// Removes submodel 0, which holds no weights. Its tensors, such as markers, join the next one.
static void remove_unprefixed(const detector *d) {
    d->found->submodels.items++;
    d->found->submodels.count--;
    d->found->submodels.capacity--;
    for (size_t i = 0; i < d->model->tensors.count; i++)
        d->found->submodel_of[i] -= d->found->submodel_of[i] > 0;
}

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
    tg_scope scope = {.model = d->model,
                      .prefix = prefix,
                      .submodel_of = d->found->submodel_of,
                      .submodel = (uint32_t)(submodel - d->found->submodels.items)};
    for (size_t i = 0; i < d->policy->families.count; i++) {
        const tg_family *family = d->policy->families.items[i];
        // A family with an engine of its own is never under a component's prefix.
        bool eligible = !family->abstract && !tg_family_is_architecture(family) &&
                        family->component == component &&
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
static const char *guess_denoiser_prefix(const detector *d) {
    if (count_weights(d, TG_DENOISER_PREFIX) > 0)
        return TG_DENOISER_PREFIX;
    size_t weights = count_weights(d, "");
    for (size_t i = 1; weights > 0 && i < TG_FIRST_AMBIGUOUS_PREFIX; i++)
        if (count_weights(d, tg_denoiser_prefixes[i]) == weights)
            return tg_denoiser_prefixes[i];
    return "";
}

static bool takes_timestep(const detector *d) {
    for (size_t i = 0; i < d->model->tensors.count; i++)
        if (d->found->submodel_of[i] == 0 &&
            tg_names_timestep_layer(d->model->tensors.items[i].name))
            return true;
    return false;
}

// A pipeline's denoiser gets the usual prefix, whichever its file gave it already.
static bool recognise_denoiser(const detector *d, tg_submodel *submodel, bool *known) {
    for (size_t i = 0; !*known && i < TG_DENOISER_PREFIX_COUNT; i++)
        *known = recognise(d, TG_DENOISER, tg_denoiser_prefixes[i], submodel);
    bool prefixed = !*known && count_weights(d, TG_DENOISER_PREFIX) > 0;
    for (size_t i = 1; prefixed && !*known && i < TG_FIRST_AMBIGUOUS_PREFIX; i++) {
        const char *prefix =
            tg_arena_format(d->arena, d->err, TG_DENOISER_PREFIX "%s", tg_denoiser_prefixes[i]);
        if (!prefix)
            return false;
        *known = recognise(d, TG_DENOISER, prefix, submodel);
    }
    return true;
}

static bool identify_unprefixed(const detector *d, tg_submodel *submodel) {
    bool known = false;
    if (!recognise_denoiser(d, submodel, &known))
        return false;
    // Some denoisers are built around a language model, and have all of its names.
    if (!known && (d->only || !takes_timestep(d)))
        known = recognise(d, TG_TEXT_ENCODER, "", submodel);
    for (int component = TG_TEXT_ENCODER + 1; !known && component < TG_COMPONENT_COUNT; component++)
        known = recognise(d, (tg_component)component, "", submodel);
    if (!known) {
        submodel->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
        submodel->component = submodel->family->component;
        // Beside a text encoder or a VAE, the unprefixed network is the denoiser.
        if (tg_family_is_generic(submodel->family) && d->found->submodels.count == 1 &&
            count_weights(d, TG_DENOISER_PREFIX) == 0 && tg_looks_like_text_encoder(d->model))
            submodel->component = TG_TEXT_ENCODER;
        submodel->full_prefix = submodel->component == TG_DENOISER ? guess_denoiser_prefix(d) : "";
    }
    submodel->prefix = submodel->full_prefix;
    return true;
}

// LTX-2's projection is a network of its own beside a denoiser, but a part of a lone text encoder.
static void join_kept_parts(const detector *d) {
    tg_description *found = d->found;
    if (found->submodels.count != 2 || found->submodels.items[0].component != TG_TEXT_ENCODER ||
        !found->submodels.items[1].keeps_prefix)
        return;
    found->submodels.count = 1;
    memset(d->found->submodel_of, 0, d->model->tensors.count * sizeof *d->found->submodel_of);
}

static bool identify_prefixed(const detector *d, tg_submodel *submodel) {
    submodel->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
    for (size_t i = 0; i < d->policy->wrappers.count; i++) {
        const char *prefix = tg_arena_format(d->arena, d->err, "%s%s", submodel->prefix,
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
static bool force_family(const detector *d) {
    tg_submodel *submodels = d->found->submodels.items;
    size_t count = d->found->submodels.count;
    bool has_unprefixed = *submodels[0].name == '\0';
    bool generic = tg_family_is_generic(d->only), applied = false;
    for (size_t i = 0; i < count; i++)
        if (submodels[i].family == d->only && !generic && submodels[i].near_miss.family != d->only)
            return true;
    for (size_t i = has_unprefixed; i < count; i++) {
        if (generic ? has_unprefixed : submodels[i].component != d->only->component)
            continue;
        if (!identify_prefixed(d, &submodels[i]))
            return false;
        applied = true;
    }
    if (!applied && has_unprefixed)
        return identify_unprefixed(d, &submodels[0]);
    return applied ||
           tg_fail(d->err, TG_ERROR_USAGE,
                   "%s: --arch %s is for a %s, and the file has none; leave the option out",
                   d->model->checkpoint->path, d->only->name,
                   tg_component_name(d->only->component));
}

static tg_description *detect(tg_arena *arena, const tg_model *model, const tg_policy *policy,
                              tg_error *err) {
    tg_description *found = TG_NEW(arena, tg_description, 1, err);
    const detector d = {arena, err, model, policy, NULL, found};
    if (!found || !split(&d))
        return NULL;
    bool has_unprefixed = found->submodels.count == 1 || count_weights(&d, "") > 0;
    if (!has_unprefixed)
        remove_unprefixed(&d);
    else if (identify_unprefixed(&d, &found->submodels.items[0]))
        join_kept_parts(&d);
    else
        return NULL;
    for (size_t i = 0; i < found->submodels.count; i++) {
        tg_submodel *submodel = &found->submodels.items[i];
        if (i >= has_unprefixed && !identify_prefixed(&d, submodel))
            return NULL;
        submodel->detected = submodel->family;
    }
    found->policy = policy;
    found->unforced = found;
    return found;
}

static bool fail_unknown_family(tg_arena *arena, const tg_policy *policy, const char *name,
                                tg_error *err) {
    tg_suggestion suggestion = {.typed = name};
    tg_buffer text = {0};
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        if (family->abstract)
            continue;
        tg_suggestion_offer(&suggestion, family->name);
        tg_buffer_format(&text, "%s%s", text.size > 0 ? ", " : "", family->name);
    }
    const char *known = tg_buffer_finish(&text, arena, err);
    const char *hint = suggestion.best
                           ? tg_arena_format(arena, err, " (did you mean '%s'?)", suggestion.best)
                           : "";
    return known && hint &&
           tg_fail(err, TG_ERROR_USAGE,
                   "--arch: there is no family '%s'%s; to change only the architecture, pass --set "
                   "general.architecture=str:%s\nThe families are %s",
                   name, hint, name, known);
}

const tg_description *tg_description_force(tg_arena *arena, const tg_model *model,
                                           const tg_description *description, const char *family,
                                           tg_error *err) {
    const tg_description *unforced = description->unforced;
    if (!family)
        return unforced;
    const tg_family *forced = tg_policy_family(unforced->policy, family);
    if (!forced) {
        fail_unknown_family(arena, unforced->policy, family, err);
        return NULL;
    }
    tg_description *found = TG_NEW(arena, tg_description, 1, err);
    tg_submodel *submodels =
        found ? TG_NEW(arena, tg_submodel, unforced->submodels.count, err) : NULL;
    if (!submodels)
        return NULL;
    *found = *unforced;
    found->forced = forced;
    found->submodels.items =
        memcpy(submodels, unforced->submodels.items, unforced->submodels.count * sizeof *submodels);
    const detector d = {arena, err, model, unforced->policy, forced, found};
    return tg_family_is_architecture(forced) || force_family(&d) ? found : NULL;
}

const tg_description *tg_describe_model(tg_arena *arena, const tg_model *model,
                                        const tg_policy *policy, const char *family,
                                        tg_error *err) {
    const tg_description *found = detect(arena, model, policy, err);
    return found ? tg_description_force(arena, model, found, family, err) : NULL;
}

// A GGUF file that is being checked is for the engine or for the other runtimes already.
static bool is_ruled_out(const tg_model *model, const tg_family *family,
                         const tg_runtimes *runtimes, bool as_stored, bool forced) {
    const tg_strings *others = &family->engine.except_for;
    if (others->count == 0)
        return false;
    const char *architecture = tg_metadata_string(&model->metadata, TG_KEY_ARCHITECTURE);
    bool checked = as_stored && model->checkpoint->container == TG_GGUF;
    if (checked && (tg_is_one_of(architecture, &family->architecture, 1) ||
                    tg_engine_has_tensor_in(&family->engine, &model->index)))
        return false;
    for (size_t i = 0; runtimes && i < others->count; i++)
        if (tg_equal_ignoring_case(others->items[i], tg_runtimes_name(runtimes)))
            return true;
    return checked && !forced;
}

const tg_description *tg_description_for_runtimes(tg_arena *arena, const tg_model *model,
                                                  const tg_description *description,
                                                  const tg_runtimes *runtimes, bool as_stored,
                                                  tg_error *err) {
    const tg_family *forced = description->forced;
    bool stale = false;
    for (size_t i = 0; i < description->submodels.count; i++) {
        const tg_submodel *submodel = &description->submodels.items[i];
        stale |=
            is_ruled_out(model, submodel->family, runtimes, as_stored, submodel->family == forced);
        stale |= is_ruled_out(model, submodel->detected, runtimes, as_stored,
                              submodel->detected == forced);
    }
    if (!stale)
        return description;
    const tg_policy *whole = description->policy;
    tg_policy *rest = TG_NEW(arena, tg_policy, 1, err);
    const tg_family **families =
        rest ? TG_NEW(arena, const tg_family *, whole->families.count, err) : NULL;
    if (!families)
        return NULL;
    *rest = *whole;
    rest->families.items = families;
    rest->families.count = 0;
    for (size_t i = 0; i < whole->families.count; i++) {
        const tg_family *family = whole->families.items[i];
        if (!is_ruled_out(model, family, runtimes, as_stored, family == forced))
            families[rest->families.count++] = family;
    }
    bool still_forced = forced && tg_policy_family(rest, forced->name);
    return tg_describe_model(arena, model, rest, still_forced ? forced->name : NULL, err);
}
