// Makes the list of the output's tensors from the model's.
#include "policy/arrange/common/draft.h"

#include "policy/family/scope.h"
#include "read/quantized/scheme.h"

#include <stdlib.h>
#include <string.h>

static const char *drop_reason(const tg_arranger *a, const tg_submodel *submodel,
                               const tg_tensor *source) {
    if (!submodel->selected)
        return TG_NOT_CHOSEN;
    if (tg_is_repeated_marker(a, submodel, source))
        return "the same marker is under the denoiser's prefix";
    // A GGUF input still has the markers that its converter left, which would now have an effect.
    if (!a->outline->as_is && tg_runtimes_all(a->outline->runtimes, TG_LOADS_SCALED_LAYERS)) {
        const char *reason = tg_leftover_drop_reason(a->model->checkpoint, source->raw);
        if (reason)
            return reason;
    }
    const char *local_name = tg_submodel_local_name(submodel, source->name);
    tg_scope scope = {.model = a->model, .prefix = submodel->full_prefix};
    for (size_t i = 0; !tg_keeps_tensors(a) && i < submodel->family->drops.count; i++) {
        const tg_drop *drop = &submodel->family->drops.items[i];
        if (tg_patterns_match(&drop->patterns, local_name) &&
            (!drop->if_present || tg_scope_tensor(&scope, drop->if_present)))
            return drop->reason;
    }
    return NULL;
}

static bool add_dropped(tg_arranger *a, tg_dropped dropped) {
    tg_dropped *slot = TG_PUSH(a->arena, &a->outline->dropped, a->err);
    if (slot)
        *slot = dropped;
    return slot != NULL;
}

static bool take_whole(tg_arranger *a, const tg_tensor *source, tg_output_tensor *tensor) {
    tg_piece *piece = TG_NEW(a->arena, tg_piece, 1, a->err);
    if (!piece)
        return false;
    *piece = (tg_piece){source, 0, tg_shape_count(&source->shape)};
    tensor->shape = source->shape;
    tensor->values = (tg_values){.pieces = piece, .piece_count = 1};
    return true;
}

static bool replace_in_name(tg_arranger *a, tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    if (a->outline->as_is || !submodel->output_prefix)
        return true;
    for (size_t i = 0; i < submodel->family->replacements.count; i++) {
        const tg_replacement *rule = &submodel->family->replacements.items[i];
        size_t prefix = strlen(tensor->name) - strlen(tensor->local_name);
        const char *name = tensor->name, *found = strstr(name + prefix, rule->from);
        if (!found)
            continue;
        tensor->name = tg_arena_format(a->arena, a->err, "%.*s%s%s", (int)(found - name), name,
                                       rule->to, found + strlen(rule->from));
        if (!tensor->name)
            return false;
        tensor->local_name = tensor->name + prefix;
    }
    return true;
}

static bool add_output_tensor(tg_arranger *a, const tg_submodel *submodel,
                              const tg_tensor *source) {
    tg_output_tensor tensor = {.submodel = submodel,
                               .name = source->name,
                               .local_name = tg_submodel_local_name(submodel, source->name)};
    bool absorbed = false;
    if (!take_whole(a, source, &tensor) || !tg_rename_tensor(a, &tensor, &absorbed))
        return false;
    if (absorbed)
        return true;
    if (!replace_in_name(a, &tensor) || !tg_restore_trained_name(a, &tensor))
        return false;
    tensor.prefixed = strcmp(tensor.name, tensor.local_name) != 0;
    if (!tg_translate_local_name(a, &tensor) || !tg_transform_tensor(a, &tensor))
        return false;
    a->outline->tensors.items[a->outline->tensors.count++] = tensor;
    return true;
}

static bool is_latent(const tg_output_tensor *tensor) {
    const char *latent = tensor->submodel->family->engine.latent.tensor;
    return latent && strcmp(tensor->name, latent) == 0;
}

// The latent comes last, as it does when it is added from another file.
static int compare_names(const void *left, const void *right) {
    const tg_output_tensor *x = left, *y = right;
    int order = is_latent(x) - is_latent(y);
    return order != 0 ? order : strcmp(x->name, y->name);
}

static bool index_tensor(tg_arranger *a, size_t position) {
    tg_outline *outline = a->outline;
    const tg_output_tensor *tensor = &outline->tensors.items[position];
    size_t earlier = tg_index_find(&outline->index, tensor->name);
    if (earlier != TG_NOT_FOUND)
        return tg_arranger_fail(a, tg_values_origin(&tensor->values),
                                "it and '%s' would both be written as '%s'; remove one of them",
                                tg_values_origin(&outline->tensors.items[earlier].values)->name,
                                tensor->name);
    return tg_index_put(a->arena, &outline->index, tensor->name, position, a->err);
}

bool tg_make_tensors(tg_arranger *a) {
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
        const tg_submodel *submodel = &outline->submodels.items[a->submodel_of[i]];
        const char *reason = drop_reason(a, submodel, source);
        ok = reason ? add_dropped(a, (tg_dropped){source->name, reason})
                    : add_output_tensor(a, submodel, source);
    }
    ok = ok && (!a->config || tg_stack_experts(a));
    if (ok && !a->outline->as_is && tg_runtimes_all(outline->runtimes, TG_SORTS_TENSORS))
        qsort(outline->tensors.items, outline->tensors.count, sizeof(tg_output_tensor),
              compare_names);
    for (size_t i = 0; ok && i < outline->tensors.count; i++)
        ok = index_tensor(a, i);
    return ok && (outline->tensors.count > 0 ||
                  tg_fail(a->err, TG_ERROR_NOT_A_MODEL,
                          "%s: it holds only tensors that no runtime uses; pass the file that has "
                          "the model's weights",
                          a->path));
}

bool tg_add_tensor(tg_arranger *a, const char *name, const tg_tensor *source) {
    tg_output_tensor *tensor = TG_PUSH(a->arena, &a->outline->tensors, a->err);
    if (!tensor)
        return false;
    *tensor = (tg_output_tensor){.name = name, .local_name = name, .submodel = a->outline->main};
    return take_whole(a, source, tensor) && index_tensor(a, a->outline->tensors.count - 1);
}

bool tg_add_raw_tensor(tg_arranger *a, const char *name, tg_raw_tensor *raw) {
    if (!raw)
        return true;
    tg_tensor *source = TG_NEW(a->arena, tg_tensor, 1, a->err);
    if (!source)
        return false;
    raw->name = name;
    *source = tg_tensor_plain(raw);
    return tg_add_tensor(a, name, source);
}
