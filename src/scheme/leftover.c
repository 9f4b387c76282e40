// The tensors that no layer claimed. Most are ordinary. A few only matter to a quantized runtime
// and are dropped. The rest show a format that togguf does not decode: passing those through would
// give a file that loads, with weights that are wrong.
#include "scheme/scheme.h"

#include "base/text.h"

#include <string.h>

// The offset of a name's last component, which follows its last dot.
static size_t leaf_start(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? (size_t)(dot - name) + 1 : 0;
}

static const tg_raw_tensor *find(const tg_checkpoint *checkpoint, const char *stem,
                                 size_t stem_length, const char *suffix) {
    size_t position = tg_index_find_joined(&checkpoint->tensors.index, stem, stem_length, suffix);
    return position == TG_NOT_FOUND ? NULL : &checkpoint->tensors.items[position];
}

const char *tg_leftover_drop_reason(const tg_checkpoint *checkpoint, const tg_raw_tensor *raw) {
    size_t stem_length = leaf_start(raw->name);
    const char *leaf = raw->name + stem_length;
    if (strcmp(leaf, "scaled_fp8") == 0)
        return "marker of scaled fp8";
    if (tg_ends_with(raw->name, "comfy_attention.config"))
        return "hint for an attention kernel";
    if ((strcmp(leaf, "input_scale") == 0 || strcmp(leaf, "scale_input") == 0) &&
        find(checkpoint, raw->name, stem_length, "weight"))
        return "scale of activations";
    return NULL;
}

static const char *unsupported_format(const char *leaf) {
    static const struct {
        const char *leaf, *format;
    } marks[] = {
        {"wscales", "Nunchaku (SVDQuant)"},
        {"wtscale", "Nunchaku (SVDQuant)"},
        {"qweight", "GPTQ, AutoAWQ or Nunchaku"},
        {"qzeros", "GPTQ or AutoAWQ"},
        {"weight_proj_down", "SVDQuant"},
        {"weight_proj_up", "SVDQuant"},
        {"weight_smooth_factor", "SVDQuant"},
        {"weight_packed", "compressed-tensors"},
        {"weight_zero_point", "compressed-tensors"},
        {"weight_scale_inv", "Transformers' fine-grained fp8"},
        {"SCB", "bitsandbytes 8-bit"},
        {"_data", "Quanto"},
        {"_weight_qdata", "TorchAO"},
        {"svd_up", "SDNQ"},
        {"W_q", "HQQ"},
        {"trellis", "EXL3"},
        {"q_weight", "EXL2"},
    };
    for (size_t i = 0; i < TG_COUNT(marks); i++)
        if (strcmp(leaf, marks[i].leaf) == 0)
            return marks[i].format;
    return NULL;
}

static bool holds_codes(const tg_raw_tensor *raw) {
    return raw && (tg_type_is_integer(raw->type) || tg_type_bits(raw->type) == 8);
}

static bool is_sidecar(const tg_checkpoint *checkpoint, const char *name) {
    static const char *const sidecar_names[] = {
        "weight_scale",    "scale_weight",     "weight_scale_2",  "weight_zeros",
        "weight_s_rel",    "weight_s_channel", "weight_codebook", "weight_correction",
        "pre_quant_scale", "comfy_quant",      "absmax",          "nested_absmax",
    };
    // Float models have real parameters with these names, so these are sidecars only if the layer's
    // weight holds codes.
    static const char *const only_with_codes[] = {"scale", "scales", "zeros", "zero_point"};
    static const char *const endings[] = {"_scale", "_scales", "_scale_inv", ".scale"};
    size_t stem_length = leaf_start(name);
    for (size_t i = 0; i < TG_COUNT(sidecar_names); i++)
        if (strcmp(name + stem_length, sidecar_names[i]) == 0)
            return true;
    for (size_t i = 0; i < TG_COUNT(only_with_codes); i++)
        if (strcmp(name + stem_length, only_with_codes[i]) == 0 &&
            holds_codes(find(checkpoint, name, stem_length, "weight")))
            return true;
    for (size_t i = 0; i < TG_COUNT(endings); i++) {
        if (!tg_ends_with(name, endings[i]))
            continue;
        size_t length = strlen(name) - strlen(endings[i]);
        if (holds_codes(find(checkpoint, name, length, "")) ||
            holds_codes(find(checkpoint, name, length, "_blocks")))
            return true;
    }
    return false;
}

bool tg_leftover_check(const tg_checkpoint *checkpoint, const tg_raw_tensor *raw, tg_error *err) {
    const char *format = unsupported_format(raw->name + leaf_start(raw->name));
    if (format)
        return tg_fail_tensor(
            err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
            "it belongs to %s quantization, which is not supported; " TG_USE_OTHER_RELEASE, format);
    return !is_sidecar(checkpoint, raw->name) ||
           tg_fail_tensor(
               err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
               "it is a scale or config that fits no weight in a known way, and ignoring "
               "it could give wrong weights; " TG_USE_OTHER_RELEASE);
}
