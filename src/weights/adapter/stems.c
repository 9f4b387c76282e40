#include "weights/adapter/stems.h"

#include "base/text.h"
#include "policy/arrange/arrange.h"
#include "read/checkpoint/unmerged.h"

#include <string.h>

// Any number of these may stand before a layer's name. Where one starts another, it comes second.
static const char *const prefixes[] = {
    "lora_unet__",  "lora_unet_", "lora_transformer_", "lycoris_", TG_PEFT_PREFIX,
    "transformer.", "unet.",      "diffusion_model.",  "model.",   "net.",
    "orig_mod_",
};

// What the model's names may start with, although the adapter's do not.
static const char *const outer_modules[] = {"", "model.", "decoder."};

enum {
    MOST_PREFIXES = 4
};

typedef struct {
    const char *prefix;
    unsigned number; // of the encoder, from 1; 0 if the trainer knew of only one, or of the first
} encoder_prefix;

static const encoder_prefix encoder_prefixes[] = {
    {"lora_te_", 0},      {"lora_te1_", 1},       {"lora_te2_", 2},       {"lora_te3_", 3},
    {"text_encoder.", 0}, {"text_encoder_2.", 2}, {"text_encoder_3.", 3}, {"lora_te4_", 4},
};

// ComfyUI's own prefix, which its name for the encoder follows.
#define NAMED_ENCODER "text_encoders."

static const char *after_prefix(const char *name) {
    for (size_t i = 0; i < TG_COUNT(prefixes); i++)
        if (tg_starts_with(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    return NULL;
}

// The stem after its encoder's prefix, or NULL if it has none.
static const char *after_encoder_prefix(const char *stem, unsigned *number) {
    if (tg_starts_with(stem, NAMED_ENCODER)) {
        const char *name = stem + strlen(NAMED_ENCODER), *dot = strchr(name, '.');
        *number = tg_starts_with(name, "clip_g.") ? 2 : 1;
        return dot ? dot + 1 : name;
    }
    for (size_t i = 0; i < TG_COUNT(encoder_prefixes); i++)
        if (tg_starts_with(stem, encoder_prefixes[i].prefix)) {
            *number = encoder_prefixes[i].number;
            return stem + strlen(encoder_prefixes[i].prefix);
        }
    return NULL;
}

bool tg_stem_is_of_text_encoder(const char *stem) {
    unsigned number;
    return after_encoder_prefix(stem, &number) != NULL;
}

const char *tg_stem_layer_name(const char *stem) {
    for (const char *rest; (rest = after_prefix(stem)) != NULL;)
        stem = rest;
    return stem;
}

bool tg_target_finder_make(tg_arena *arena, const tg_model *model,
                           const tg_description *description, tg_target_finder *finder,
                           tg_error *err) {
    // --arch generic keeps the output's names, which is no reason to miss an adapter's.
    if (description->forced && tg_family_is_generic(description->forced))
        description = description->unforced;
    const tg_outline *stored = finder->outline =
        tg_outline_as_stored(arena, model, description, NULL, err);
    if (!stored)
        return false;
    // A model that can't be arranged is still found by the names that it has.
    const tg_outline *arranged = tg_arrange_names(arena, model, description, err);
    if (!arranged && err->code == TG_ERROR_MEMORY)
        return false;
    finder->names = TG_NEW(arena, const tg_submodel_names *, stored->submodels.count, err);
    for (size_t i = 0; finder->names && i < stored->submodels.count; i++) {
        finder->names[i] =
            tg_submodel_names_new(arena, description->policy, stored, arranged, i, err);
        if (!finder->names[i])
            return false;
    }
    return finder->names != NULL;
}

typedef struct {
    tg_arena *arena;
    const tg_target_finder *finder;
    const tg_update *update;
    tg_adapter_target *target;
    tg_error *err;
} search;

static bool is_found(const search *s) {
    return s->target->piece_count > 0;
}

static bool find_layer(const search *s, size_t submodel, const char *outer, const char *layer) {
    // A bare parameter has no suffix, and Flux calls a norm's weight its scale.
    static const char *const of_weight[] = {".weight", "", ".scale", NULL};
    static const char *const of_bias[] = {".bias", NULL};
    for (const char *const *suffix = s->update->of_bias ? of_bias : of_weight;
         *suffix && !is_found(s); suffix++) {
        const char *name = tg_arena_format(s->arena, s->err, "%s%s%s", outer, layer, *suffix);
        if (!name || !tg_find_by_name(s->arena, s->finder->names[submodel], name, s->update->rows,
                                      s->target, s->err))
            return false;
    }
    return true;
}

// diffusers once kept adapters in its attention processors, and trainers leave the number off its
// output layer: "attn1.processor.to_out" is "attn1.to_out.0".
static bool find_attention_layer(const search *s, size_t submodel, const char *layer) {
    const char *processor = strstr(layer, ".processor.");
    bool output = tg_ends_with(layer, "to_out");
    if ((!processor && !output) || is_found(s))
        return true;
    layer = tg_arena_format(s->arena, s->err, "%.*s%s%s", processor ? (int)(processor - layer) : 0,
                            layer, processor ? processor + strlen(".processor") : layer,
                            output ? ".0" : "");
    return layer && find_layer(s, submodel, "", layer);
}

// A model's own names can start like a prefix, so the longest reading of the stem comes first.
static bool find_in_submodel(const search *s, size_t submodel, const char *stem) {
    for (size_t i = 0; i < TG_COUNT(outer_modules); i++) {
        const char *layer = stem;
        for (int k = 0; layer && k <= MOST_PREFIXES; k++, layer = after_prefix(layer))
            if (!find_layer(s, submodel, outer_modules[i], layer) ||
                (i == 0 && !find_attention_layer(s, submodel, layer)))
                return false;
    }
    return true;
}

// Two CLIPs have the same names, so only the prefix tells an adapter's layers for them apart. 0 for
// any other encoder.
static unsigned clip_number(const tg_submodel *submodel) {
    static const char *const second[] = {"1", "clip_g", "text_encoder_2"};
    if (!tg_starts_with(submodel->family->name, "clip-"))
        return 0;
    return strcmp(submodel->family->name, "clip-g") == 0 ||
                   tg_is_one_of(submodel->name, second, TG_COUNT(second))
               ? 2
               : 1;
}

static bool find_in_encoders(const search *s, const char *stem, unsigned number) {
    const tg_outline *outline = s->finder->outline;
    if (number == 0) {
        number = 2;
        for (size_t i = 0; i < outline->submodels.count; i++)
            number = clip_number(&outline->submodels.items[i]) == 1 ? 1 : number;
    }
    for (size_t i = 0; i < outline->submodels.count; i++) {
        const tg_submodel *submodel = &outline->submodels.items[i];
        unsigned clip = clip_number(submodel);
        if (submodel->component == TG_TEXT_ENCODER && (clip == 0 || clip == number) &&
            !find_in_submodel(s, i, stem))
            return false;
    }
    return true;
}

bool tg_find_target(tg_arena *arena, const tg_target_finder *finder, const tg_update *update,
                    tg_adapter_target *target, tg_error *err) {
    const search *s = &(search){arena, finder, update, target, err};
    const tg_outline *outline = finder->outline;
    *target = (tg_adapter_target){0};
    // A stem may be a tensor's whole name, with the prefix that the model's file gives it.
    for (size_t i = 0; i < outline->submodels.count; i++) {
        const tg_submodel *submodel = &outline->submodels.items[i];
        const char *layer = tg_submodel_local_name(submodel, update->stem);
        if (layer != update->stem && !find_in_submodel(s, i, layer))
            return false;
    }
    unsigned number;
    const char *in_encoder = after_encoder_prefix(update->stem, &number);
    if (in_encoder)
        return find_in_encoders(s, in_encoder, number);
    return find_in_submodel(s, (size_t)(outline->main - outline->submodels.items), update->stem);
}
