// How ComfyUI takes an all-in-one checkpoint as separate files: which files, in which container,
// and with which folder and loader node.
#include "base/pattern.h"
#include "policy/runtime/runtime.h"

#define DENOISERS "models/diffusion_models"
#define ENCODERS "models/text_encoders"

// Each pair is for safetensors, then for GGUF.
static const tg_loader_node denoiser_nodes[2] = {
    {DENOISERS, "UNETLoader", "Load Diffusion Model"},
    {DENOISERS, "UnetLoaderGGUF", "Unet Loader (GGUF)"}};
// By the number of text encoders.
static const tg_loader_node encoder_nodes[][2] = {
    {{ENCODERS, "CLIPLoader", "Load CLIP"}, {ENCODERS, "CLIPLoaderGGUF", "CLIPLoader (GGUF)"}},
    {{ENCODERS, "DualCLIPLoader", "Load CLIP (Dual)"},
     {ENCODERS, "DualCLIPLoaderGGUF", "DualCLIPLoader (GGUF)"}},
    {{ENCODERS, "TripleCLIPLoader", "Load CLIP (Triple)"},
     {ENCODERS, "TripleCLIPLoaderGGUF", "TripleCLIPLoader (GGUF)"}},
    {{ENCODERS, "QuadrupleCLIPLoader", "Load CLIP (Quadruple)"},
     {ENCODERS, "QuadrupleCLIPLoaderGGUF", "QuadrupleCLIPLoader (GGUF)"}},
};
static const tg_loader_node vae_node = {"models/vae", "VAELoader", "Load VAE"};
static const tg_loader_node vision_node = {"models/clip_vision", "CLIPVisionLoader",
                                           "Load CLIP Vision"};

static bool has_tensor(const tg_outline *survey, const tg_submodel *submodel, const char *glob) {
    for (size_t i = 0; i < survey->tensors.count; i++) {
        const tg_output_tensor *tensor = &survey->tensors.items[i];
        if (tensor->submodel == submodel && tg_glob_matches(glob, tensor->local_name))
            return true;
    }
    return false;
}

static const char *check_vae(const tg_outline *survey, const tg_submodel *vae) {
    if (!has_tensor(survey, vae, "*decode*"))
        return "it has no decoder";
    // Of diffusers' VAEs, ComfyUI renames only those that are built like Stable Diffusion's.
    return has_tensor(survey, vae, "decoder.up_blocks.*") &&
                   !has_tensor(survey, vae,
                               "decoder.up_blocks.{0.resnets.0.norm1.weight,*.res_blocks.*}")
               ? "it has diffusers' names, which ComfyUI does not read for this kind of VAE"
               : NULL;
}

static const char *why_unloadable(const tg_outline *survey, const tg_submodel *submodel) {
    switch (submodel->component) {
    case TG_DENOISER:
        return submodel->family->comfyui_lacks ? "ComfyUI-GGUF has no loader for it" : NULL;
    case TG_TEXT_ENCODER:
        return NULL;
    case TG_VAE:
        return check_vae(survey, submodel);
    case TG_VISION_ENCODER:
        return has_tensor(survey, submodel, "{vision_model.encoder.layers,encoder.layer,layer}.0.*")
                   ? NULL
                   : "ComfyUI reads a lone vision encoder only under the names of transformers";
    default:
        return "ComfyUI has no node for such a network alone";
    }
}

static bool goes_with_another(const tg_outline *survey, const tg_submodel *submodel) {
    for (size_t i = 0; i < survey->submodels.count; i++)
        if (tg_submodel_goes_with(submodel, &survey->submodels.items[i]))
            return true;
    return false;
}

bool tg_component_files_list(tg_arena *arena, const tg_outline *survey, tg_component_files *files,
                             tg_error *err) {
    for (int component = 0; component < TG_COMPONENT_COUNT; component++) {
        for (size_t i = 0; i < survey->submodels.count; i++) {
            const tg_submodel *submodel = &survey->submodels.items[i];
            if ((int)submodel->component != component || goes_with_another(survey, submodel))
                continue;
            tg_component_file *file = TG_PUSH(arena, files, err);
            if (!file)
                return false;
            bool gguf_encoder = component == TG_TEXT_ENCODER && !submodel->keeps_prefix &&
                                !submodel->family->comfyui_lacks;
            *file = (tg_component_file){submodel, component == TG_DENOISER || gguf_encoder,
                                        !submodel->family->comfyui_floats_only,
                                        why_unloadable(survey, submodel)};
        }
    }
    return true;
}

bool tg_component_files_runtimes(const tg_outline *survey, const tg_runtimes *requested,
                                 bool for_any, const tg_runtimes **runtimes, tg_error *err) {
    const tg_runtimes *comfyui = tg_runtimes_find("comfyui");
    //     // Under `any`, a model that has an engine of its own would be arranged for that engine.
    *runtimes = for_any && !survey->main->family->engine.runtime ? NULL : comfyui;
    return !requested || requested == comfyui ||
           tg_fail(err, TG_ERROR_USAGE,
                   "--component each writes the files that ComfyUI loads; leave --runtime %s out, "
                   "or name one component",
                   tg_runtimes_name(requested));
}

static const tg_loader_node *encoder_node(const tg_component_files *files, bool as_gguf) {
    size_t count = 0;
    bool has_projection = false;
    for (size_t i = 0; i < files->count; i++) {
        const tg_submodel *submodel = files->items[i].submodel;
        count += submodel->component == TG_TEXT_ENCODER;
        has_projection |= submodel->keeps_prefix;
    }
    // LTX-2's projection is loaded beside a language model, which its checkpoints leave out.
    count += has_projection && count == 1;
    return count <= TG_COUNT(encoder_nodes) ? &encoder_nodes[count - 1][as_gguf] : NULL;
}

const tg_loader_node *tg_component_file_node(const tg_component_files *files,
                                             const tg_component_file *file, bool as_gguf) {
    tg_component component = file->submodel->component;
    if (file->unloadable)
        return NULL;
    if (component == TG_TEXT_ENCODER)
        return encoder_node(files, as_gguf);
    return component == TG_DENOISER ? &denoiser_nodes[as_gguf]
           : component == TG_VAE    ? &vae_node
                                    : &vision_node;
}
