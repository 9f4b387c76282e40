// Whether the file loads, told from its header. What no reader could accept was refused when the
// file was opened; this is what ggml and the runtimes demand on top of that.
#include "verify/audit.h"

#include "base/bytes.h"
#include "base/text.h"
#include "plan/load_rules.h"
#include "plan/supplies.h"
#include "scheme/scheme.h"

#include <inttypes.h>
#include <string.h>

#define CONVERT_AGAIN "convert the original checkpoint again"

static const tg_finding bad_layout = {TG_FAULT, "bad-layout",
                                      "ggml refuses such a file, so " CONVERT_AGAIN};
static const tg_finding unpadded = {TG_WARNING, "bad-layout",
                                    "the values are whole, but some of ggml's readers refuse it"};
static const tg_finding trailing_bytes = {TG_WARNING, "trailing-bytes", "no runtime reads them"};
static const tg_finding many_dimensions = {
    TG_WARNING, "bad-layout", "both runtimes load it, but other tools built on ggml don't"};
static const tg_finding incomplete = {TG_FAULT, "unloadable", CONVERT_AGAIN " with --donor"};
static const tg_finding refused = {
    TG_FAULT, "unloadable", CONVERT_AGAIN ", or pass --runtime if the file is for the other one"};
static const tg_finding stray_rotation = {
    TG_FAULT, "unloadable", "it would give noise, so convert it with --rotation undo"};
static const tg_finding regrouped = {TG_WARNING, "comfyui-only",
                                     "convert the file again to use it in stable-diffusion.cpp"};
static const tg_finding leftover_scale = {
    TG_FAULT, "leftover-scale",
    "no runtime applies it, so the weights beside it are probably wrong; " CONVERT_AGAIN};
static const tg_finding leftover_marker = {TG_WARNING, "leftover-scale",
                                           "it is harmless if the weights' scales were applied"};

// The data must follow the header's order, with nothing but padding between tensors.
static bool check_layout(tg_audit *audit) {
    const tg_checkpoint *checkpoint = audit->file->checkpoint;
    const tg_pair *pair = tg_metadata_find(&checkpoint->metadata, TG_KEY_ALIGNMENT);
    uint64_t alignment = pair ? tg_load_le(pair->bytes, sizeof(uint32_t)) : 32;
    uint64_t expected = checkpoint->headers.items[0].data_start;
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const tg_raw_tensor *raw = &checkpoint->tensors.items[i];
        if (raw->offset != expected)
            return tg_audit_report(audit, &bad_layout, raw->name,
                                   "its data starts at byte %" PRIu64 " instead of %" PRIu64
                                   ", where what comes before it ends",
                                   raw->offset, expected);
        expected += tg_round_up(tg_raw_size(raw), alignment);
    }
    uint64_t size = checkpoint->headers.items[0].file->size;
    if (size > expected)
        return tg_audit_report(audit, &trailing_bytes, NULL, "%s follow the last tensor",
                               tg_format_size(size - expected).text);
    return size == expected ||
           tg_audit_report(audit, &unpadded, NULL, "it ends before the last tensor's padding");
}

// The type of an array's elements and their number come first in its bytes.
static bool check_arrays(tg_audit *audit, bool *any_filled) {
    const tg_metadata *metadata = &audit->file->checkpoint->metadata;
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const tg_pair *pair = &metadata->pairs.items[i];
        if (pair->type != TG_VALUE_ARRAY)
            continue;
        tg_cursor cursor = {.next = pair->bytes, .left = pair->size};
        bool int32 = tg_cursor_le(&cursor, 4) == TG_VALUE_I32;
        *any_filled |= tg_cursor_le(&cursor, 8) > 0;
        if (!int32 && tg_gguf_key_is_storage(pair->key) &&
            audit->request.runtime != TG_RUNTIME_SDCPP &&
            !tg_audit_report(audit, &refused, NULL, "ComfyUI-GGUF takes the key '%s' only as INT32",
                             pair->key))
            return false;
    }
    return true;
}

// stable-diffusion.cpp reads more than four through a parser of its own, which knows no arrays.
static bool check_dimensions(tg_audit *audit, const tg_raw_tensor *raw, bool has_arrays) {
    if (raw->shape.rank <= 4 || audit->request.runtime == TG_RUNTIME_COMFYUI)
        return true;
    return tg_audit_report(audit, has_arrays ? &refused : &many_dimensions, raw->name,
                           "it has %u dimensions, where ggml takes 4%s", raw->shape.rank,
                           has_arrays ? ", and stable-diffusion.cpp no more once the metadata has "
                                        "an array"
                                      : "");
}

static bool check_acestep_extras(tg_audit *audit) {
    const tg_model *file = audit->file;
    if (audit->survey->main_part->family->engine != TG_ENGINE_ACESTEP_DIT)
        return true;
    const char *absent = NULL;
    if (!tg_metadata_string(&file->metadata, TG_ACESTEP_CONFIG_KEY))
        absent = TG_ACESTEP_CONFIG_KEY;
    else if (tg_index_find(&file->index, TG_SILENCE_LATENT) == TG_NOT_FOUND)
        absent = TG_SILENCE_LATENT;
    return !absent || tg_audit_report(audit, &incomplete, NULL,
                                      "it has no '%s', which ACE-Step's engines need", absent);
}

static bool check_leftovers(tg_audit *audit) {
    const tg_checkpoint *checkpoint = audit->file->checkpoint;
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const tg_raw_tensor *raw = &checkpoint->tensors.items[i];
        const char *marker = tg_leftover_drop_reason(checkpoint, raw);
        tg_error refusal;
        if (marker && !tg_audit_report(audit, &leftover_marker, raw->name,
                                       "it is left over from the source (%s)", marker))
            return false;
        if (!marker && !tg_leftover_check(checkpoint, raw, &refusal) &&
            !tg_audit_report(audit, &leftover_scale, raw->name,
                             "it is a scale or config left over from a quantized checkpoint"))
            return false;
    }
    return true;
}

// A language model that no family knows was made for llama.cpp, whose rules these are not.
static bool is_for_llama_cpp(const tg_audit *audit, const char *label) {
    const tg_index *keys = &audit->file->checkpoint->metadata.index;
    return label && strcmp(audit->survey->family, "generic") == 0 &&
           tg_index_find_joined(keys, label, strlen(label), ".block_count") != TG_NOT_FOUND;
}

static bool check_tensor(tg_audit *audit, const tg_item *item, const tg_tensor *tensor) {
    const tg_raw_tensor *raw = tensor->raw;
    if (tensor->rotation > 0 && item->part->family->engine != TG_ENGINE_ACESTEP_DIT)
        return tg_audit_report(audit, &stray_rotation, raw->name,
                               "it is stored rotated, which no runtime of this model undoes");
    const char *fault = tg_load_fault(item, raw->type, &raw->shape, audit->request.runtime);
    if (!fault)
        return true;
    // Regrouping rows is a choice that ComfyUI-GGUF's own converter makes, not a defect.
    bool by_choice = audit->request.runtime == TG_RUNTIME_ANY &&
                     !tg_shape_equal(&raw->shape, &tensor->shape) &&
                     !tg_load_fault(item, raw->type, &raw->shape, TG_RUNTIME_COMFYUI);
    return tg_audit_report(audit, by_choice ? &regrouped : &refused, raw->name,
                           "it is %s %s, and %s", tg_type_name(raw->type),
                           tg_format_shape(&raw->shape).text, fault);
}

static bool check_runtimes(tg_audit *audit) {
    const char *label = tg_metadata_string(&audit->file->metadata, TG_KEY_ARCHITECTURE);
    if (is_for_llama_cpp(audit, label))
        return true;
    const char *fault = tg_label_fault(audit->survey, label, audit->request.runtime);
    if (fault &&
        !tg_audit_report(audit, &refused, NULL, "general.architecture is %s%s%s, and %s",
                         label ? "'" : "", label ? label : "missing", label ? "'" : "", fault))
        return false;
    bool has_arrays = false;
    if (!check_arrays(audit, &has_arrays))
        return false;
    for (size_t i = 0; i < audit->file->tensors.count; i++) {
        const tg_tensor *tensor = &audit->file->tensors.items[i];
        if (!check_dimensions(audit, tensor->raw, has_arrays) ||
            !check_tensor(audit, &audit->survey->items.items[i], tensor))
            return false;
    }
    return check_acestep_extras(audit);
}

bool tg_check_loading(tg_audit *audit) {
    return check_layout(audit) && check_leftovers(audit) && check_runtimes(audit);
}
