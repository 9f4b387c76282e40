// Interleaves the rows of attention heads as llama.cpp does, or undoes that.
#include "arrange/arranger.h"
#include "outline/steps.h"

#include <string.h>

// A GGUF file that was arranged for a runtime has its heads interleaved already.
static bool source_is_interleaved(const tg_arranger *a, const tg_submodel *submodel) {
    const char *architecture = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);
    const char *sdcpp_prefix = submodel->family->sdcpp_prefix;
    return a->model->checkpoint->container == TG_GGUF &&
           (submodel->prefix[0]
                ? sdcpp_prefix && strcmp(submodel->prefix, sdcpp_prefix) == 0
                : architecture && strcmp(architecture, submodel->family->architecture) == 0);
}

bool tg_interleave_heads(tg_arranger *a, tg_output_tensor *tensor) {
    const tg_tensor *source = tg_values_origin(&tensor->values);
    const tg_submodel *submodel = tensor->submodel;
    // The last rule that matches counts, so that a family can override the one that it extends.
    for (size_t i = submodel->family->interleaves.count; i-- > 0;) {
        const tg_interleave *rule = &submodel->family->interleaves.items[i];
        bool already = source_is_interleaved(a, submodel);
        bool wanted = !tg_runtimes_all(a->outline->runtimes, TG_KEEPS_SOURCE_LAYOUT) &&
                      (already || (!a->outline->as_is && submodel->output_prefix));
        if (wanted == already || !tg_patterns_match(&rule->patterns, tensor->local_name))
            continue;
        if (!tg_rows_divide(source, 2 * rule->heads) || tensor->values.piece_count > 1)
            return tg_arranger_fail(
                a, source,
                "its shape %s is not the %llu attention heads that runtimes assume "
                "of %s; pass --arch llm",
                tg_format_shape(&source->shape).text, (unsigned long long)rule->heads,
                submodel->family->name);
        uint64_t head_rows = source->shape.extents[0] / rule->heads;
        tg_step step =
            (already ? tg_step_deinterleave : tg_step_interleave)(&source->shape, head_rows);
        return tg_values_add_step(a->arena, &tensor->values, step, a->err);
    }
    return true;
}
