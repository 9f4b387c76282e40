// ComfyUI's own loaders, which take a safetensors file whose linear layers may be int8 or fp8.
#include "base/text.h"
#include "runtime/record.h"

// Any other network is built without the layers that apply a scale, and would take the codes for
// its weights.
static bool has_quantized_layers(const tg_submodel *submodel) {
    return submodel->component == TG_DENOISER ||
           (submodel->component == TG_TEXT_ENCODER && !submodel->family->comfyui_floats_only);
}

static tg_type_support type_support(const tg_output_tensor *tensor, tg_type type) {
    if (tg_type_is_block(type))
        return (tg_type_support){.cause = "a safetensors file has no ggml types"};
    if (!tg_type_is_scaled(type))
        return (tg_type_support){0};
    if (!has_quantized_layers(tensor->submodel))
        return (tg_type_support){.cause = "ComfyUI applies no scales in that network"};
    bool linear = tensor->use == TG_USE_LINEAR && tensor->shape.rank == 2 &&
                  tg_ends_with(tensor->name, ".weight");
    return (tg_type_support){.cause = linear ? NULL : "ComfyUI scales only linear layers"};
}

static bool warn_of_missing_metadata(const tg_review *review) {
    const tg_outline *outline = review->outline;
    const tg_family *family = outline->main->family;
    const tg_tokenizer *tokenizer = &family->tokenizer;
    return tg_comfyui_warn_of_missing_keys(review) &&
           (!tokenizer->tensor || tg_outline_has(outline, tokenizer->tensor) ||
            tg_comfyui_warn_of_missing_tokenizer(review));
}

const tg_runtime tg_runtime_comfyui_native = {
    .title = "ComfyUI",
    .conventions = TG_LOADS_SCALED_LAYERS | TG_TAKES_TRAINED_ENCODERS | TG_TAKES_ANY_RANK,
    .type_support = type_support,
    .warn_of_missing_metadata = warn_of_missing_metadata,
};
