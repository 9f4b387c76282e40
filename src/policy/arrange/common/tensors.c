// Makes the list of the output's tensors from the model's.
#include "policy/arrange/common/arrangement.h"

#include "policy/family/scope.h"

const char *tg_drop_by_family(const tg_arrangement *a, const tg_submodel *submodel,
                              const tg_tensor *source) {
    const char *local_name = tg_submodel_local_name(submodel, source->name);
    tg_scope scope = {.model = a->model, .prefix = submodel->full_prefix};
    for (size_t i = 0; i < submodel->family->drops.count; i++) {
        const tg_drop *drop = &submodel->family->drops.items[i];
        if (tg_patterns_match(&drop->patterns, local_name) &&
            (!drop->if_present || tg_scope_tensor(&scope, drop->if_present)))
            return drop->reason;
    }
    return NULL;
}

bool tg_convert_by_family(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed) {
    return tg_rename_tensor(a, tensor, absorbed) &&
           (*absorbed || tg_transform_tensor(a, tensor, TG_AS_FAMILY_SAYS));
}

bool tg_keep_as_stored(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed) {
    *absorbed = false;
    return tg_keep_name(a, tensor) && tg_transform_tensor(a, tensor, TG_AS_STORED);
}

static bool add_dropped(tg_arrangement *a, tg_dropped dropped) {
    tg_dropped *slot = TG_PUSH(a->arena, &a->outline->dropped, a->err);
    if (slot)
        *slot = dropped;
    return slot != NULL;
}

static bool take_whole(tg_arrangement *a, const tg_tensor *source, tg_output_tensor *tensor) {
    tg_piece *piece = TG_NEW(a->arena, tg_piece, 1, a->err);
    if (!piece)
        return false;
    *piece = (tg_piece){source, 0, tg_shape_count(&source->shape)};
    tensor->shape = source->shape;
    tensor->values = (tg_values){.pieces = piece, .piece_count = 1};
    return true;
}

static bool add_output_tensor(tg_arrangement *a, const tg_submodel *submodel,
                              const tg_tensor *source, tg_tensor_rule *make) {
    tg_output_tensor tensor = {.submodel = submodel,
                               .name = source->name,
                               .local_name = tg_submodel_local_name(submodel, source->name)};
    bool absorbed = false;
    if (!take_whole(a, source, &tensor) || !make(a, &tensor, &absorbed))
        return false;
    if (!absorbed)
        a->outline->tensors.items[a->outline->tensors.count++] = tensor;
    return true;
}

static bool index_tensor(tg_arrangement *a, size_t position) {
    tg_outline *outline = a->outline;
    const tg_output_tensor *tensor = &outline->tensors.items[position];
    size_t earlier = tg_index_find(&outline->index, tensor->name);
    if (earlier != TG_NOT_FOUND)
        return tg_fail_source_tensor(
            a, tg_values_origin(&tensor->values),
            "it and '%s' would both be written as '%s'; remove one of them",
            tg_values_origin(&outline->tensors.items[earlier].values)->name, tensor->name);
    return tg_index_put(a->arena, &outline->index, tensor->name, position, a->err);
}

bool tg_make_tensors(tg_arrangement *a, tg_drop_rule *drop, tg_tensor_rule *make) {
    tg_outline *outline = a->outline;
    const tg_model *model = a->model;
    // With room for a tensor from outside the model.
    outline->tensors.capacity = model->tensors.count + 1;
    outline->tensors.items = TG_NEW(a->arena, tg_output_tensor, outline->tensors.capacity, a->err);
    bool ok = outline->tensors.items &&
              tg_index_reserve(a->arena, &outline->index, outline->tensors.capacity, a->err);
    for (size_t i = 0; ok && i < model->dropped.count; i++)
        ok = add_dropped(a, model->dropped.items[i]);
    for (size_t i = 0; ok && i < model->tensors.count; i++) {
        const tg_tensor *source = &model->tensors.items[i];
        const tg_submodel *submodel =
            &outline->submodels.items[a->submodel_of ? a->submodel_of[i] : 0];
        const char *reason = submodel->selected ? NULL : TG_NOT_CHOSEN;
        if (!reason && drop)
            reason = drop(a, submodel, source);
        ok = reason ? add_dropped(a, (tg_dropped){source->name, reason})
                    : add_output_tensor(a, submodel, source, make);
    }
    return ok;
}

bool tg_index_tensors(tg_arrangement *a) {
    for (size_t i = 0; i < a->outline->tensors.count; i++)
        if (!index_tensor(a, i))
            return false;
    return a->outline->tensors.count > 0 ||
           tg_fail(a->err, TG_ERROR_NOT_A_MODEL,
                   "%s: it holds only tensors that no runtime uses; pass the file that has the "
                   "model's weights",
                   a->path);
}

bool tg_add_tensor(tg_arrangement *a, const char *name, const tg_tensor *source) {
    tg_output_tensor *tensor = TG_PUSH(a->arena, &a->outline->tensors, a->err);
    if (!tensor)
        return false;
    *tensor = (tg_output_tensor){.name = name, .local_name = name, .submodel = a->outline->main};
    return take_whole(a, source, tensor) && index_tensor(a, a->outline->tensors.count - 1);
}

bool tg_add_raw_tensor(tg_arrangement *a, const char *name, tg_raw_tensor *raw) {

    tg_tensor *source = TG_NEW(a->arena, tg_tensor, 1, a->err);
    if (!source)
        return false;
    raw->name = name;
    *source = tg_tensor_plain(raw);
    return tg_add_tensor(a, name, source);
}
