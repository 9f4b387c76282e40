// Takes a tensor from the transforms that its source has to those that the output needs.
#include "policy/arrange/common/transforms.h"

#include <inttypes.h>

static uint64_t wanted_heads(const tg_arrangement *a, const tg_output_tensor *tensor,
                             uint64_t have) {
    const tg_outline *outline = a->outline;
    uint64_t heads =
        tg_family_heads(tensor->submodel->family, &outline->metadata, tensor->local_name);
    if (heads > 0)
        return tensor->submodel->output_prefix ? heads : have;
    // A llama.cpp file keeps its label, and so the order of its rows.
    return tg_label_interleaves(outline->architecture) ? have : 0;
}

static bool rows_make_heads(const tg_output_tensor *tensor, uint64_t heads) {
    return tg_rows_divide(tg_values_origin(&tensor->values), 2 * heads) &&
           tensor->values.piece_count == 1;
}

static bool check_undoing(tg_arrangement *a, const tg_output_tensor *tensor, uint64_t heads) {
    const tg_tensor *source = tg_values_origin(&tensor->values);
    if (!rows_make_heads(tensor, heads))
        return tg_fail_source_tensor(a, source,
                                     "its rows should be interleaved for %" PRIu64
                                     " attention heads, "
                                     "but its shape %s does not allow undoing that; convert the "
                                     "original checkpoint instead",
                                     heads, tg_format_shape(&source->shape).text);
    return true;
}

static bool check_interleaving(tg_arrangement *a, const tg_output_tensor *tensor, uint64_t heads) {
    const tg_tensor *source = tg_values_origin(&tensor->values);
    if (!rows_make_heads(tensor, heads))
        return tg_fail_source_tensor(a, source,
                                     "its shape %s is not the %" PRIu64
                                     " attention heads that runtimes "
                                     "assume of %s; %s",
                                     tg_format_shape(&source->shape).text, heads,
                                     tensor->submodel->family->name, a->heads_remedy);
    return true;
}

static bool warn_of_assumption(tg_arrangement *a, const tg_tensor *source, uint64_t heads) {
    if (a->warned_of_assumption)
        return true;
    a->warned_of_assumption = true;
    return tg_add_outline_notice(a, TG_NOTICE_ASSUMED_TRANSFORM,
                                 "%s: it does not record whether q and k are interleaved; '%s' is "
                                 "taken to be, for %" PRIu64 " heads, as the file's loaders would "
                                 "take it; to be sure, convert the original checkpoint",
                                 a->path, source->name, heads);
}

bool tg_transform_tensor(tg_arrangement *a, tg_output_tensor *tensor, tg_transform_goal goal) {
    const tg_tensor *source = tg_values_origin(&tensor->values);
    tg_transforms have;
    bool assumed = false;
    if (!tg_has_transform_record(a->model))
        have = tg_conventional_transforms(a, tensor->submodel, source, &assumed);
    else if (!tg_read_transform_record(a, source, &have))
        return false;
    a->source_is_transformed |= have.heads != 0 || have.addend != 0;

    tg_transforms *wanted = &tensor->transforms;
    if (goal == TG_AS_FAMILY_SAYS)
        wanted->heads = wanted_heads(a, tensor, have.heads);
    else
        wanted->heads = goal == TG_AS_STORED ? have.heads : 0;
    // An added number belongs to the name that came with it, and goes only with that name.
    if (wanted->addend == 0)
        wanted->addend = have.addend;
    if (goal == TG_AS_TRAINED)
        *wanted = (tg_transforms){0};
    if (wanted->heads != have.heads && have.heads > 0) {
        if (!check_undoing(a, tensor, have.heads) ||
            (assumed && !warn_of_assumption(a, source, have.heads)))
            return false;
    }
    if (wanted->heads != have.heads && wanted->heads > 0 &&
        !check_interleaving(a, tensor, wanted->heads))
        return false;
    return tg_values_transform(a->arena, &tensor->values, &source->shape, have, *wanted, a->err);
}
