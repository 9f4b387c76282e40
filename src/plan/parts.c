// Splitting a checkpoint into its networks by the prefixes of their names, and recognising each.
#include "base/text.h"
#include "family/detect.h"
#include "os/path.h"
#include "plan/outliner.h"

#include <string.h>

typedef struct {
    const char *start;
    tg_component component;
    bool named; // the prefix goes on to the next dot, and that word names the part
} component_prefix;

// A prefix comes before any shorter one that it starts with.
static const component_prefix component_prefixes[] = {
    {"conditioner.embedders.0.open_clip.model.visual.", TG_VISION_ENCODER, false},
    {"conditioner.embedders.1.encoder.", TG_VAE, false},
    {"conditioner.embedders.", TG_TEXT_ENCODER, true},
    {"conditioner.main_image_encoder.model.", TG_VISION_ENCODER, false},
    {"cond_stage_model.model.visual.", TG_VISION_ENCODER, false},
    {"cond_stage_model.", TG_TEXT_ENCODER, false},
    {"text_encoders.", TG_TEXT_ENCODER, true},
    {"text_encoder.", TG_TEXT_ENCODER, false},
    {"text_encoder_2.", TG_TEXT_ENCODER, false},
    {"text_encoder_3.", TG_TEXT_ENCODER, false},
    {"text_encoder_4.", TG_TEXT_ENCODER, false},
    {"te.", TG_TEXT_ENCODER, false},
    {"text_embedding_projection.", TG_TEXT_ENCODER, false},
    {"first_stage_model.", TG_VAE, false},
    {"vae.", TG_VAE, false},
    {"audio_vae.", TG_VAE, false},
    {"pretransform.model.", TG_VAE, false},
    {"vocoder.", TG_VOCODER, false},
    {"embedder.model.visual.", TG_VISION_ENCODER, false},
    {"clip_l_vision.", TG_VISION_ENCODER, false},
    {"clip_vision.", TG_VISION_ENCODER, false},
    {"image_encoder.", TG_VISION_ENCODER, false},
    {"safety_checker.", TG_VISION_ENCODER, false},
};

// What a wrapper may put between a text encoder's prefix and its own names.
static const char *const wrappers[] = {"", "transformer.", "model."};

const char *tg_part_local_name(const tg_part *part, const char *name) {
    if (tg_starts_with(name, part->full_prefix))
        return name + strlen(part->full_prefix);
    return tg_starts_with(name, part->prefix) ? name + strlen(part->prefix) : name;
}

// The component's prefix that `name` has, and its length, or NULL.
static const component_prefix *find_prefix(const char *name, size_t *length) {
    for (size_t i = 0; i < TG_COUNT(component_prefixes); i++) {
        const component_prefix *prefix = &component_prefixes[i];
        if (!tg_starts_with(name, prefix->start))
            continue;
        *length = strlen(prefix->start);
        if (prefix->named)
            *length += strcspn(name + *length, ".") + 1;
        if (name[*length - 1] == '.' && name[*length] != '\0')
            return prefix;
    }
    return NULL;
}

static bool add_part(tg_outliner *o, const component_prefix *kind, const char *name,
                     size_t length) {
    size_t skipped = kind->named ? strlen(kind->start) : 0;
    tg_part *part = TG_PUSH(o->arena, &o->outline->parts, o->err);
    if (!part)
        return false;
    part->component = kind->component;
    part->prefix = part->full_prefix = tg_arena_text(o->arena, name, length, o->err);
    part->name = tg_arena_text(o->arena, name + skipped, length - skipped - 1, o->err);
    return part->prefix && part->name;
}

// Part 0 takes every tensor that has no component's prefix.
static bool split(tg_outliner *o) {
    tg_index by_prefix = {0};
    o->part_of = TG_NEW(o->scratch, uint32_t, o->model->tensors.count, o->err);
    tg_part *rest = o->part_of ? TG_PUSH(o->arena, &o->outline->parts, o->err) : NULL;
    if (!rest)
        return false;
    *rest = (tg_part){.name = "", .prefix = "", .full_prefix = ""};
    for (size_t i = 0; i < o->model->tensors.count; i++) {
        const char *name = o->model->tensors.items[i].name;
        size_t length;
        const component_prefix *kind = find_prefix(name, &length);
        if (!kind)
            continue;
        size_t position = tg_index_find_joined(&by_prefix, name, length, "");
        if (position == TG_NOT_FOUND) {
            position = o->outline->parts.count;
            if (!add_part(o, kind, name, length) ||
                !tg_index_put(o->scratch, &by_prefix, o->outline->parts.items[position].prefix,
                              position, o->err))
                return false;
        }
        o->part_of[i] = (uint32_t)position;
    }
    return true;
}

// How many matrices and kernels of part 0 have names that start with `prefix`.
static size_t count_weights(const tg_outliner *o, const char *prefix) {
    size_t count = 0;
    for (size_t i = 0; i < o->model->tensors.count; i++) {
        const tg_tensor *tensor = &o->model->tensors.items[i];
        count +=
            o->part_of[i] == 0 && tensor->shape.rank > 1 && tg_starts_with(tensor->name, prefix);
    }
    return count;
}

// Markers beside a text encoder or a VAE are no denoiser: they join the first real part.
static void dissolve_rest(tg_outliner *o) {
    o->outline->parts.items++;
    o->outline->parts.count--;
    o->outline->parts.capacity--;
    for (size_t i = 0; i < o->model->tensors.count; i++)
        o->part_of[i] -= o->part_of[i] > 0;
}

typedef struct {
    const tg_policy *policy;
    const tg_family *only; // NULL, or the one family to consider
    tg_evidence evidence;
} detector;

// Gives the part the first family of `component` that the tensors under `prefix` match.
static bool recognise(const detector *d, tg_component component, const char *prefix,
                      tg_part *part) {
    tg_evidence evidence = d->evidence;
    evidence.prefix = prefix;
    for (size_t i = 0; i < d->policy->families.count; i++) {
        const tg_family *family = d->policy->families.items[i];
        // ACE-Step's engines read no checkpoint of several components.
        bool eligible = !family->abstract && family->component == component &&
                        (family->engine == TG_ENGINE_DIFFUSION || part->name[0] == '\0');
        if (eligible && (!d->only || family == d->only) &&
            tg_family_matches(family, &evidence, &part->layout)) {
            part->family = family;
            part->component = component;
            part->full_prefix = prefix;
            return true;
        }
    }
    return false;
}

// The prefix of a denoiser that was not recognised: the usual one, or one that all weights share.
static const char *guess_denoiser_prefix(const tg_outliner *o) {
    if (count_weights(o, TG_DENOISER_PREFIX) > 0)
        return TG_DENOISER_PREFIX;
    size_t weights = count_weights(o, "");
    for (size_t i = 1; weights > 0 && i < TG_FIRST_AMBIGUOUS_PREFIX; i++)
        if (count_weights(o, tg_denoiser_prefixes[i]) == weights)
            return tg_denoiser_prefixes[i];
    return "";
}

static void identify_rest(const tg_outliner *o, const detector *d, tg_part *part) {
    bool known = false;
    for (size_t i = 0; !known && i < TG_DENOISER_PREFIX_COUNT; i++)
        known = recognise(d, TG_DENOISER, tg_denoiser_prefixes[i], part);
    for (int component = TG_DENOISER + 1; !known && component < TG_COMPONENT_COUNT; component++)
        known = recognise(d, (tg_component)component, "", part);
    if (!known) {
        part->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
        part->component = part->family->component;
        part->full_prefix = part->component == TG_DENOISER ? guess_denoiser_prefix(o) : "";
    }
    part->prefix = part->full_prefix;
}

static bool identify_prefixed(tg_outliner *o, const detector *d, tg_part *part) {
    part->family = d->only ? d->only : tg_policy_family(d->policy, "generic");
    for (size_t i = 0; i < TG_COUNT(wrappers); i++) {
        const char *prefix = tg_arena_format(o->arena, o->err, "%s%s", part->prefix, wrappers[i]);
        if (!prefix)
            return false;
        if (recognise(d, part->component, prefix, part))
            break;
    }
    return true;
}

// --arch speaks of the prefixed parts of its family's component if there are any, and otherwise of
// the unprefixed tensors. It changes nothing if a part is of that family already.
static bool force_family(tg_outliner *o, const detector *d, bool has_rest) {
    tg_part *parts = o->outline->parts.items;
    size_t count = o->outline->parts.count;
    bool generic = strcmp(d->only->name, "generic") == 0, applied = false;
    for (size_t i = 0; i < count; i++)
        if (parts[i].family == d->only && !generic)
            return true;
    for (size_t i = has_rest; i < count; i++) {
        if (generic ? has_rest : parts[i].component != d->only->component)
            continue;
        if (!identify_prefixed(o, d, &parts[i]))
            return false;
        applied = true;
    }
    if (!applied && has_rest)
        identify_rest(o, d, &parts[0]);
    return applied || has_rest ||
           tg_fail(o->err, TG_ERROR_USAGE,
                   "%s: --arch %s is for a %s, and the file has none; leave the option out",
                   o->path, d->only->name, tg_component_name(d->only->component));
}

bool tg_parts_find(tg_outliner *o, const tg_policy *policy, const tg_family *forced) {
    detector d = {policy, NULL, {.model = o->model, .folder = o->model->checkpoint->folder_name}};
    if (!split(o))
        return false;
    bool has_rest = o->outline->parts.count == 1 || count_weights(o, "") > 0;
    if (has_rest)
        identify_rest(o, &d, &o->outline->parts.items[0]);
    else
        dissolve_rest(o);
    for (size_t i = has_rest; i < o->outline->parts.count; i++)
        if (!identify_prefixed(o, &d, &o->outline->parts.items[i]))
            return false;
    d.only = forced;
    return !forced || force_family(o, &d, has_rest);
}
