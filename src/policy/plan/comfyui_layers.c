// Chooses the type of one tensor in ComfyUI's quantized safetensors. Only linear layers have codes
// and scales there. Every other tensor stays a float in its true shape.
#include "policy/outline/codes.h"
#include "policy/plan/planner.h"

typedef struct {
    tg_type type; // a float type, or one of kind TG_KIND_SCALED
    const char *reason;
} choice;

static bool is_power_of_4(uint32_t group) {
    return (group & 0x55555555) != 0; // a group is a power of 2
}

// The type that holds the source's codes as they are, or TG_TYPE_NONE.
static tg_type type_of_codes(tg_source_codes codes) {
    if (codes.rotation > 0)
        return codes.type == TG_I8 && is_power_of_4(codes.rotation) ? TG_INT8_CONVROT
                                                                    : TG_TYPE_NONE;
    return codes.type == TG_I8 ? TG_INT8 : codes.type == TG_F8_E4M3 ? TG_FP8 : TG_TYPE_NONE;
}

// 0 if none divides the rows. ComfyUI's fused kernels need 256.
static uint32_t rotation_group(const tg_output_tensor *tensor) {
    for (uint32_t group = 256; group >= 16; group /= 4)
        if (tg_shape_row_length(&tensor->shape) % group == 0)
            return group;
    return 0;
}

static bool loads(const tg_planner *p, const tg_output_tensor *tensor, tg_type type) {
    return tg_runtimes_prefer(p->outline->runtimes, tensor, type);
}

// Whether the values can be copied in the low-bit format that they have.
static bool keeps_layer(const tg_output_tensor *tensor, tg_type type) {
    const tg_tensor *origin = tg_values_origin(&tensor->values);
    return tg_type_is_low_bit(type) && tg_values_layer_type(&tensor->values) == type &&
           tg_shape_row_length(&origin->shape) == tg_shape_row_length(&tensor->shape) &&
           (origin->rotation == 0 || is_power_of_4(origin->rotation));
}

// The format in which the source has the values throughout, or TG_TYPE_NONE.
static tg_type own_format(const tg_output_tensor *tensor) {
    tg_type layer = tg_values_layer_type(&tensor->values);
    tg_source_codes codes = tg_source_codes_of(tensor);
    if (keeps_layer(tensor, layer))
        return layer;
    return codes.shares_scale ? type_of_codes(codes) : TG_TYPE_NONE;
}

static choice as_float(const tg_output_tensor *tensor, const char *reason) {
    const tg_tensor *origin = tg_values_origin(&tensor->values);
    tg_type own = (origin->unmerged ? origin->unmerged : origin)->plain_type;
    bool kept = own == TG_F32 || own == TG_F16 || own == TG_BF16;
    return (choice){kept ? own : TG_BF16, reason};
}

// For a layer that togguf would not quantize itself. If the source has, its codes stay, unless they
// would bring another format into the file. A plain fp8 cast covers every layer, so it shows no
// choice to quantize this one.
static choice as_it_came(const tg_output_tensor *tensor, tg_type wanted, const char *reason) {
    tg_source_codes codes = tg_source_codes_of(tensor);
    tg_type own = keeps_layer(tensor, wanted) ? wanted : type_of_codes(codes);
    if (tg_type_is_low_bit(wanted) && own != wanted)
        wanted = tg_type_of(wanted)->fallback;
    bool suits = own == wanted || (own == TG_INT8 && wanted == TG_INT8_CONVROT);
    bool chosen = tg_values_origin(&tensor->values)->plain_type != TG_F8_E4M3;
    return suits && chosen && (codes.shares_scale || own != TG_FP8)
               ? (choice){own, "the source has quantized it"}
               : as_float(tensor, reason);
}

// W4A4 and NVFP4 also round a layer's inputs to 4 bits, which a hazard's outliers would swamp.
static bool is_sensitive(const tg_planner *p, const tg_output_tensor *tensor, const tg_mix *mix) {
    bool has_4_bit_inputs = mix->base == TG_W4A4 || mix->base == TG_COMFYUI_NVFP4;
    return (tensor->hazard && has_4_bit_inputs) || tg_mix_promote(p, tensor, mix) != mix->base;
}

static choice by_default(const tg_planner *p, const tg_output_tensor *tensor, const tg_mix *mix) {
    if (mix && !tg_type_is_scaled(mix->base))
        return (choice){mix->base, "the requested type"};
    // A plain cast needs no layer that applies scales, so it loads wherever its source did.
    tg_type stored = tg_values_stored_form(&tensor->values).type;
    if (!mix && p->request->floats_only)
        return as_float(tensor, "auto writes floats");
    if (!mix && (stored == TG_F8_E4M3 || stored == TG_F8_E5M2))
        return (choice){stored, "the source's own type"};
    if (!loads(p, tensor, TG_INT8))
        return as_float(tensor, tensor->use == TG_USE_LINEAR ? "ComfyUI can't load it quantized"
                                                             : "only linear layers are quantized");
    tg_type own = own_format(tensor);
    bool narrow_enough =
        mix && own && p->request->max_size > 0 && tg_type_bits(own) <= tg_type_bits(mix->base);
    if (own && (!mix || narrow_enough))
        return (choice){own, "the source's own codes"};
    if (!mix)
        return as_float(tensor, p->request->max_size > 0 ? "fits --max-size"
                                                         : "its component does not follow --type");
    if (tensor->hazard && p->request->safe_activations)
        return (choice){TG_BF16, "--safe-activations"};
    if (tensor->is_protected)
        return as_it_came(tensor, mix->base, "protected by the family");
    // Older versions of ComfyUI, and stable-diffusion.cpp, fail on int8 in these.
    if (tensor->role == TG_ROLE_EMBEDDING || tensor->block == TG_NO_BLOCK)
        return as_it_came(tensor, mix->base, "it is outside the blocks");
    if (tg_type_is_low_bit(mix->base) && !keeps_layer(tensor, mix->base) &&
        is_sensitive(p, tensor, mix))
        return (choice){tg_type_of(mix->base)->fallback, "too sensitive for the requested type"};
    return (choice){mix->base, p->request->max_size > 0 ? "fits --max-size" : "the requested type"};
}

// Whether any number of rows can be decoded at once, up to a chunk. Other converters let a GGUF
// file's blocks run across rows.
static bool has_separate_rows(const tg_output_tensor *tensor) {
    uint64_t row_length = tg_shape_row_length(&tensor->shape);
    for (size_t i = 0; i < tensor->values.piece_count; i++) {
        const tg_tensor *source = tensor->values.pieces[i].tensor;
        if (row_length % tg_type_of(source->plain_type)->block_values != 0 ||
            (source->rotation > 0 && row_length % source->rotation != 0))
            return false;
    }
    return row_length <= TG_MAX_SPAN;
}

// ComfyUI's kernels take rotated rows in runs of 64, and would pad the other formats.
static bool shape_fits(const tg_output_tensor *tensor, tg_type type) {
    uint64_t rows = tensor->shape.extents[0], columns = tg_shape_row_length(&tensor->shape);
    uint64_t block = tg_type_of(type)->block_values;
    return has_separate_rows(tensor) && rows <= INT32_MAX &&
           (tg_type_is_convrot(type) ? columns % 64 == 0
                                     : columns % block == 0 && rows % block == 0);
}

static void set_low_bit(tg_entry *entry, tg_type type) {
    const tg_output_tensor *tensor = entry->tensor;
    tg_source_codes codes = tg_source_codes_of(tensor);
    entry->type = entry->format = type;
    entry->scale_span = tg_shape_row_length(&tensor->shape);
    entry->keeps_codes = keeps_layer(tensor, type);
    entry->action = entry->keeps_codes ? TG_ACTION_KEEP_LAYER : TG_ACTION_QUANTIZE_LAYER;
    if (tg_type_is_convrot(type))
        entry->rotation = entry->keeps_codes ? codes.rotation : rotation_group(tensor);
    entry->keep_rotation = codes.type && codes.rotation > 0 && codes.rotation == entry->rotation;
    if (entry->keeps_codes)
        entry->reason = "the source's own codes";
}

static choice make_loadable(const tg_planner *p, const tg_output_tensor *tensor, choice wanted) {
    if (!tg_type_is_low_bit(wanted.type))
        return wanted;
    tg_type wider = tg_type_of(wanted.type)->fallback;
    if (!shape_fits(tensor, wanted.type))
        return (choice){wider, "its shape does not fit the requested type"};
    return loads(p, tensor, wanted.type) || keeps_layer(tensor, wanted.type)
               ? wanted
               : (choice){wider, "ComfyUI can't load it in the requested type"};
}

static void set_scaled(tg_entry *entry, tg_type type) {
    const tg_output_tensor *tensor = entry->tensor;
    tg_source_codes codes = tg_source_codes_of(tensor);
    if (type == TG_INT8_CONVROT && type != type_of_codes(codes) && rotation_group(tensor) == 0) {
        type = TG_INT8;
        entry->reason = "no rotation group divides its rows";
    }
    entry->keeps_codes = type == type_of_codes(codes);
    entry->keep_rotation = entry->keeps_codes && codes.rotation > 0;
    if (type == TG_INT8_CONVROT)
        entry->rotation = entry->keep_rotation ? codes.rotation : rotation_group(tensor);
    entry->format = type;
    entry->type = type == TG_FP8 ? TG_F8_E4M3 : TG_I8;
    entry->scale_span =
        type == TG_FP8 ? tg_shape_count(&tensor->shape) : tg_shape_row_length(&tensor->shape);
    if (entry->keeps_codes && codes.shares_scale) {
        entry->action = TG_ACTION_KEEP_CODES;
        entry->reason = "the source's own codes";
    } else {
        entry->action = type != TG_FP8 && has_separate_rows(tensor) ? TG_ACTION_SCALE_ROWS
                                                                    : TG_ACTION_SCALE_SPANS;
        if (entry->keeps_codes)
            entry->reason = "codes that share a scale are kept";
    }
}

tg_entry tg_scaled_entry_choose(const tg_planner *p, const tg_output_tensor *tensor,
                                tg_override override) {
    bool ignores_type;
    const tg_mix *mix = tg_mix_of(p, tensor, &ignores_type);
    tg_entry entry = {.tensor = tensor, .stored_shape = tensor->shape, .flags = override.flags};
    choice chosen = by_default(p, tensor, mix);
    if (override.type == TG_TYPE_NONE)
        entry.flags |= ignores_type ? TG_ENTRY_IGNORES_TYPE : 0;
    else if (loads(p, tensor, override.type))
        chosen = (choice){override.type, override.reason};
    else if (tensor->use != TG_USE_VECTOR) // "blocks.0.*" matches those too, and is no mistake
        entry.flags |= TG_ENTRY_RULE_UNLOADABLE;

    chosen = make_loadable(p, tensor, chosen);
    entry.type = chosen.type;
    entry.reason = chosen.reason;
    tg_stored_form form = tg_values_stored_form(&tensor->values);
    if (tg_type_is_low_bit(chosen.type))
        set_low_bit(&entry, chosen.type);
    else if (tg_type_is_scaled(chosen.type))
        set_scaled(&entry, chosen.type);
    else
        entry.action = form.type == chosen.type && !form.rotated ? TG_ACTION_COPY : TG_ACTION_CAST;
    return entry;
}
