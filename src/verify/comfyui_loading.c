// Checks from a safetensors file's header whether ComfyUI will apply the scales of its layers.
#include "policy/runtime/runtime.h"
#include "read/quantized/scheme.h"
#include "verify/verifier.h"

static const tg_finding refused = {TG_NOTICE_UNLOADABLE, "convert the original checkpoint again"};

// NULL if ComfyUI applies the layer's scale as togguf does.
static const char *find_fault(const tg_verifier *v, const tg_output_tensor *output,
                              const tg_tensor *tensor) {
    const tg_checkpoint *file = v->file->checkpoint;
    if (!tg_runtimes_prefer(v->outline->runtimes, output, TG_INT8))
        return "ComfyUI applies no scale to that tensor";
    bool declared =
        tg_metadata_find(&file->metadata, TG_LAYER_TABLE_KEY) ||
        tg_index_find_joined(&file->tensors.index, tensor->name, tg_leaf_start(tensor->name),
                             "comfy_quant") != TG_NOT_FOUND;
    if (!declared)
        return "without a 'comfy_quant' beside it, ComfyUI takes the codes for the weights";
    return tensor->code_type || tensor->layer_type
               ? NULL
               : "ComfyUI needs one scale for fp8, or one a row for int8";
}

bool tg_check_scaled_layers(tg_verifier *v) {
    for (size_t i = 0; i < v->file->tensors.count; i++) {
        const tg_tensor *tensor = &v->file->tensors.items[i];
        const char *fault =
            tensor->plain_type ? NULL : find_fault(v, &v->outline->tensors.items[i], tensor);
        if (fault && !tg_verifier_report(v, &refused, tensor->name, "it is %s, but %s",
                                         tensor->format, fault))
            return false;
    }
    return true;
}
