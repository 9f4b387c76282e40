#include "command/job/runtime_choice.h"

#include "policy/detect/purpose.h"

bool tg_choose_runtimes_by_options(const tg_part *part, const tg_mix *mix,
                                   const tg_runtimes **runtimes, tg_error *err) {
    tg_request request = part->settings.request;
    request.mix = mix;
    tg_type scaled = tg_request_find_type(&request, TG_KIND_SCALED);
    bool named_gguf = !part->pattern.adds_extension && tg_names_gguf(part->pattern.shown);
    *runtimes = request.runtimes;
    if (part->beside_denoiser) // command/job/parts.c has chosen
        return true;
    if (tg_names_safetensors(part->pattern.shown))
        *runtimes = scaled || part->name ? tg_runtimes_for_scaled_layers()
                                         : tg_runtimes_for_safetensors(request.runtimes);
    else if (tg_mix_is_scaled(mix) && !named_gguf)
        *runtimes = tg_runtimes_for_scaled_layers();
    if (*runtimes == tg_runtimes_for_safetensors(NULL) &&
        request.runtimes == tg_runtimes_for_language_models())
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: the runtime '%s' loads only GGUF files; give the output a .gguf name, "
                       "or leave --runtime out",
                       part->pattern.shown, tg_runtimes_name(request.runtimes));
    return *runtimes != tg_runtimes_for_scaled_layers() ||
           tg_runtimes_also_load(request.runtimes, scaled) ||
           tg_fail(err, TG_ERROR_USAGE,
                   "%s is ComfyUI's format, and does not load in the runtime '%s'; ask for q8_0, "
                   "or leave --runtime out",
                   tg_type_of(scaled)->lower_case_name, tg_runtimes_name(request.runtimes));
}

static bool asks_for_under_8_bits(const tg_settings *settings) {
    bool narrow = settings->request.max_size > 0;
    for (size_t i = 0; i < settings->mix_count; i++)
        narrow |= settings->mixes[i] && tg_type_bits(settings->mixes[i]->base) < 8;
    return narrow;
}

bool tg_choose_runtimes_by_input(tg_arena *arena, const tg_part *part, const tg_model *model,
                                 tg_request *request, tg_notices *notices, tg_error *err) {
    tg_purpose purpose = TG_FOR_DIFFUSION;
    if (!request->runtimes && !part->settings.names_runtime &&
        !tg_find_purpose(model, request, &purpose, err))
        return false;
    bool narrow = asks_for_under_8_bits(&part->settings);
    if (purpose == TG_FOR_DIFFUSION || (purpose == TG_FOR_ENCODING && !narrow))
        return true;
    if (purpose == TG_FOR_EITHER || (purpose != TG_FOR_GENERATION && narrow))
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: image and video models use this language model as a text encoder, "
                       "which %s; %s, or for a text encoder --runtime any%s",
                       model->checkpoint->path,
                       narrow ? "loses part of the prompt below 8 bits"
                              : "needs another file than llama.cpp does",
                       purpose == TG_FOR_ENCODING
                           ? "to run it in llama.cpp, start from a file of convert_hf_to_gguf.py "
                             "and pass --runtime llamacpp"
                           : "to run it in llama.cpp, pass --runtime llamacpp",
                       narrow ? " -t q8_0" : "");
    request->runtimes = tg_runtimes_for_language_models();
    return tg_notice_add(arena, notices, err, TG_NOTICE_LANGUAGE_MODEL,
                         "this language model is written for llama.cpp%s",
                         purpose == TG_FOR_BOTH
                             ? ", and the same file serves as a text encoder"
                             : "; --runtime any would write it as a text encoder");
}
