#include "policy/plan/component_types.h"

// How the submodel's matrices and kernels are stored.
typedef struct {
    double bits; // for each value, on average
    bool has_blocks;
    const tg_tensor *largest_quantized; // NULL if all are floats of 16 bits or more
} storage;

static storage storage_of(const tg_outline *survey, const tg_submodel *submodel) {
    storage found = {0};
    double values = 0;
    for (size_t i = 0; i < survey->tensors.count; i++) {
        const tg_tensor *tensor = tg_values_origin(&survey->tensors.items[i].values);
        uint64_t count = tg_shape_count(&tensor->shape);
        if (survey->tensors.items[i].submodel != submodel || tensor->shape.rank < 2)
            continue;
        values += (double)count;
        found.bits += 8 * (double)tensor->stored_bytes;
        found.has_blocks |= tg_type_is_block(tensor->plain_type);
        bool is_integer = tensor->plain_type && tg_type_is_integer(tensor->plain_type);
        if (tensor->stored_bytes < 2 * count && !is_integer &&
            (!found.largest_quantized ||
             tensor->stored_bytes > found.largest_quantized->stored_bytes))
            found.largest_quantized = tensor;
    }
    found.bits = values > 0 ? found.bits / values : 0;
    return found;
}

// `auto` would write a quantized encoder in 16 bits, unless it can copy the blocks.
static const tg_mix *encoder_mix(storage stored, bool as_gguf) {
    if (!stored.largest_quantized || (stored.has_blocks && as_gguf))
        return NULL;
    if (!as_gguf) {
        const tg_mix *own = tg_mix_find(stored.largest_quantized->format);
        return tg_mix_is_scaled(own) ? own : tg_mix_find("FP8");
    }
    // Eight bits and a scale count as Q8_0's eight and a half.
    static const char *const narrower[] = {"Q6_K", "Q5_K", "Q4_K"};
    const tg_mix *mix = tg_mix_find("Q8_0");
    for (size_t i = 0; stored.bits < 8 && i < TG_COUNT(narrower); i++)
        if (tg_type_bits(mix->base) > stored.bits)
            mix = tg_mix_find(narrower[i]);
    return mix;
}

bool tg_choose_component_type(const tg_outline *survey, const tg_component_file *file,
                              bool allows_gguf, tg_request *request) {
    tg_component component = file->submodel->component;
    const tg_mix *mix = component == TG_VAE ? request->vae_mix : NULL;
    bool as_gguf = file->takes_gguf && allows_gguf;
    if (component == TG_TEXT_ENCODER && !file->submodel->keeps_prefix)
        mix = request->text_encoder_mix ? request->text_encoder_mix
                                        : encoder_mix(storage_of(survey, file->submodel), as_gguf);
    as_gguf &= !tg_mix_is_scaled(mix);
    if (tg_mix_is_scaled(mix) && !file->takes_scales)
        mix = NULL;
    request->mix = mix;
    request->like = request->donor = NULL;
    request->imatrix = NULL;
    request->text_encoder_mix = component == TG_TEXT_ENCODER ? mix : NULL;
    request->vae_mix = component == TG_VAE ? mix : NULL;
    request->max_size = 0;
    request->tensor_types.count = 0;
    request->rotation = TG_ROTATION_UNDO;
    if (!as_gguf)
        request->runtimes = tg_runtimes_for_scaled_layers();
    return as_gguf;
}
