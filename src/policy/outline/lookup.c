#include "policy/outline/lookup.h"

#include "policy/family/rename.h"
#include "tensor/prefixes.h"

#include <string.h>

static size_t find_under_any_prefix(const tg_index *index, const tg_submodel *submodel,
                                    const char *local_name) {
    const char *prefixes[] = {
        submodel->full_prefix,
        submodel->component == TG_DENOISER ? TG_DENOISER_PREFIX : submodel->family->sdcpp_prefix,
        "",
    };
    size_t position = TG_NOT_FOUND;
    for (size_t i = 0; position == TG_NOT_FOUND && i < TG_COUNT(prefixes); i++)
        if (prefixes[i])
            position = tg_index_find_joined(index, prefixes[i], strlen(prefixes[i]), local_name);
    return position;
}

bool tg_look_up_tensor(tg_arena *scratch, const tg_output_tensor *tensor, const tg_index *index,
                       size_t *position, tg_error *err) {
    const tg_submodel *submodel = tensor->submodel;
    *position = tg_index_find(index, tensor->name);
    if (*position == TG_NOT_FOUND)
        *position = find_under_any_prefix(index, submodel, tensor->local_name);
    const tg_values *values = &tensor->values;
    const tg_tensor *origin = tg_values_origin(values);
    bool fused = values->pieces[values->piece_count - 1].tensor != origin;
    if (*position == TG_NOT_FOUND && !fused)
        *position =
            find_under_any_prefix(index, submodel, tg_submodel_local_name(submodel, origin->name));
    if (*position != TG_NOT_FOUND)
        return true;
    tg_renaming renaming = tg_renames_find(&submodel->family->aliases, tensor->local_name);
    if (!renaming.rule)
        return true;
    const char *alias = tg_renaming_format(scratch, &renaming, "", renaming.rule->to, err);
    if (alias)
        *position = find_under_any_prefix(index, submodel, alias);
    return alias != NULL;
}

const tg_output_tensor *tg_tensor_transformed(tg_arena *arena, const tg_output_tensor *output,
                                              tg_transforms wanted, tg_error *err) {
    const tg_tensor *origin = tg_values_origin(&output->values);
    if (wanted.heads > 0 &&
        (output->values.piece_count > 1 || !tg_rows_divide(origin, 2 * wanted.heads)))
        wanted.heads = output->transforms.heads;
    if (wanted.heads == output->transforms.heads && wanted.addend == output->transforms.addend)
        return output;
    tg_output_tensor *copy = TG_NEW(arena, tg_output_tensor, 1, err);
    if (!copy)
        return NULL;
    *copy = *output;
    // The copy must not grow into the original's list.
    copy->values.steps.capacity = copy->values.steps.count;
    return tg_values_transform(arena, &copy->values, &origin->shape, output->transforms, wanted,
                               err)
               ? copy
               : NULL;
}
