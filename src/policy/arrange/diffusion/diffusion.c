#include "policy/arrange/diffusion/diffusion.h"

#include "policy/detect/purpose.h"
#include "policy/runtime/runtime.h"
#include "read/companions/companions.h"
#include "read/quantized/scheme.h"

static const char *drop_reason(const tg_arrangement *a, const tg_submodel *submodel,
                               const tg_tensor *source) {
    if (tg_is_repeated_marker(a, submodel, source))
        return "the same marker is under the denoiser's prefix";
    // A GGUF input still has the markers that its converter left, which would now have an effect.
    const char *leftover = tg_runtimes_all(a->outline->runtimes, TG_LOADS_SCALED_LAYERS)
                               ? tg_leftover_drop_reason(a->model->checkpoint, source->raw)
                               : NULL;
    return leftover ? leftover : tg_drop_by_family(a, submodel, source);
}

static bool make_tensor(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed) {
    if (tensor->submodel->component != TG_TEXT_ENCODER ||
        !tg_runtimes_all(a->outline->runtimes, TG_TAKES_TRAINED_ENCODERS))
        return tg_convert_by_family(a, tensor, absorbed);
    if (!tg_rename_tensor(a, tensor, absorbed))
        return false;
    return *absorbed ||
           (tg_restore_trained_name(a, tensor) && tg_transform_tensor(a, tensor, TG_AS_TRAINED));
}

static bool note_language_model(tg_arrangement *a) {
    const tg_outline *outline = a->outline;
    if (a->request->runtimes || outline->submodels.count > 1 ||
        outline->main->component != TG_TEXT_ENCODER)
        return true;
    const char *config;
    if (!tg_find_companion(a->scratch, a->model->checkpoint, "config.json", &config, a->err))
        return false;
    return !tg_is_plainly_language_model(a->model, config != NULL) ||
           tg_add_outline_notice(a, TG_NOTICE_LANGUAGE_MODEL,
                                 "this language model is written as a text encoder for an image or "
                                 "video model; to run it in llama.cpp, pass --runtime llamacpp");
}

bool tg_name_for_diffusion(tg_arrangement *a) {
    return tg_choose_prefixes(a) && tg_make_tensors(a, drop_reason, make_tensor) &&
           tg_index_tensors(a) && tg_repair_shapes(a);
}

bool tg_arrange_for_diffusion(tg_arrangement *a) {
    return tg_name_for_diffusion(a) && tg_check_donor(a, NULL, false) &&
           tg_inherit_metadata(a, "", "") && tg_record_transforms(a) && tg_check_label(a) &&
           tg_add_tokenizer_tensor(a) && tg_place_prediction_markers(a) && tg_review_model(a) &&
           tg_review_loading(a) && note_language_model(a);
}
