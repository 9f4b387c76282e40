// A UNet that predicts v has the same tensors as one that predicts noise, and sampled as that it
// gives noise. Runtimes go by markers, which are tensors with no use but their name.
#include "policy/arrange/common/arrangement.h"

#include "base/text.h"
#include "policy/arrange/diffusion/diffusion.h"
#include "read/companions/companions.h"

#include <string.h>

static bool is_marker(const tg_submodel *submodel, const char *local_name) {
    return submodel->component == TG_DENOISER &&
           tg_patterns_match(&submodel->family->prediction_markers, local_name);
}

bool tg_is_repeated_marker(const tg_arrangement *a, const tg_submodel *submodel,
                           const tg_tensor *source) {
    const char *prefix = submodel->full_prefix;
    return *prefix && is_marker(submodel, source->name) &&
           tg_index_find_joined(&a->model->index, prefix, strlen(prefix), source->name) !=
               TG_NOT_FOUND;
}

// stable-diffusion.cpp looks at the top of the file, and ComfyUI-GGUF under the denoiser's prefix.
static bool put_in_both_places(tg_arrangement *a, const char *name, const tg_tensor *source) {
    const char *prefix = a->outline->main->output_prefix;
    const char *prefixed = tg_arena_format(a->arena, a->err, "%s%s", prefix ? prefix : "", name);
    return prefixed && (tg_outline_has(a->outline, name) || tg_add_tensor(a, name, source)) &&
           (tg_outline_has(a->outline, prefixed) || tg_add_tensor(a, prefixed, source));
}

static bool add_marker(tg_arrangement *a, const char *name) {
    float *value = TG_NEW(a->arena, float, 1, a->err);
    tg_raw_tensor *raw = value
                             ? tg_raw_of_floats(a->arena, value, (tg_shape){1, {1}},
                                                a->model->checkpoint->headers.items[0].file, a->err)
                             : NULL;
    return raw && (tg_outline_has(a->outline, name) || tg_add_raw_tensor(a, name, raw));
}

// kohya's trainer records the mode in the metadata, and diffusers in the scheduler's config.
static bool add_stated_markers(tg_arrangement *a) {
    const char *weights = NULL;
    for (size_t i = 0; i < a->outline->tensors.count; i++)
        if (a->outline->tensors.items[i].submodel == a->outline->main)
            weights = tg_values_origin(&a->outline->tensors.items[i].values)->raw->file->path;
    tg_scheduler scheduler = {0};
    if (weights &&
        !tg_scheduler_load(a->scratch, a->model->checkpoint->log, weights, &scheduler, a->err))
        return false;
    const char *stated = tg_metadata_string(&a->model->metadata, "modelspec.prediction_type");
    bool predicts_v = scheduler.predicts_v || (stated && tg_starts_with(stated, "v"));
    if (scheduler.is_edm)
        return tg_add_outline_notice(
            a, TG_NOTICE_PREDICTION_MODE,
            "%s: it is an EDM scheduler, which the file can't record; set that mode in the runtime",
            scheduler.path);
    if (!predicts_v)
        return true;
    if (a->outline->main->family->prediction == TG_PREDICTION_GUESSED &&
        !tg_add_outline_notice(
            a, TG_NOTICE_PREDICTION_MODE,
            "%s: it uses v-prediction, which runtimes only guess for this family; "
            "if the pictures are noise, set that mode in the runtime",
            a->path))
        return false;
    return add_marker(a, "v_pred") && (!scheduler.ends_at_zero_snr || add_marker(a, "ztsnr"));
}

bool tg_place_prediction_markers(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    if (outline->main->family->prediction != TG_PREDICTION_FIXED && !add_stated_markers(a))
        return false;
    for (size_t i = 0, count = outline->tensors.count; i < count; i++) {
        const tg_output_tensor *tensor = &outline->tensors.items[i];
        if (tensor->submodel == outline->main && is_marker(outline->main, tensor->local_name) &&
            !put_in_both_places(a, tensor->local_name, tg_values_origin(&tensor->values)))
            return false;
    }
    return true;
}
