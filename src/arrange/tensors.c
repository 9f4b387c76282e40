// From the model's tensors to the output's: dropping, renaming, fusing and rearranging rows.
#include "arrange/arranger.h"
#include "base/text.h"
#include "family/detect.h"
#include "family/rename.h"
#include "outline/steps.h"

#include <stdlib.h>
#include <string.h>

#define fail_tensor(a, source, ...)                                                                \
    tg_fail_tensor((a)->err, TG_ERROR_MALFORMED, (a)->path, (source)->name, __VA_ARGS__)

static tg_scope scope_of(const tg_arranger *a, const tg_submodel *submodel) {
    return (tg_scope){.model = a->model, .prefix = submodel->full_prefix};
}

static const char *drop_reason(const tg_arranger *a, const tg_submodel *submodel,
                               const char *local_name) {
    if (!submodel->selected)
        return "not in the chosen component";
    tg_scope scope = scope_of(a, submodel);
    for (size_t i = 0; !a->outline->as_is && i < submodel->family->drops.count; i++) {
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
    tensor->values.pieces = piece;
    tensor->values.piece_count = 1;
    return true;
}

// Whether the first dimension is made of `groups` equal groups of rows that can be moved apart.
static bool rows_divide(const tg_tensor *source, uint64_t groups) {
    uint64_t block = source->plain_type ? tg_type_of(source->plain_type)->block_values : 1;
    return (source->shape.rank == 2 || (source->shape.rank == 1 && block == 1)) &&
           tg_shape_count(&source->shape) > 0 && source->shape.extents[0] % groups == 0 &&
           tg_shape_row_length(&source->shape) % block == 0 &&
           !(source->plain_type && tg_type_is_integer(source->plain_type));
}

// The tensor whose name has the rule's `from` at `position` in place of the one that matched. Sets
// `*name` to that name, or to NULL if memory ran out.
static const tg_tensor *find_sibling(tg_arranger *a, const tg_submodel *submodel,
                                     const tg_renaming *renaming, size_t position,
                                     const char **name) {
    tg_scope scope = scope_of(a, submodel);
    *name =
        tg_renaming_format(a->scratch, renaming, "", renaming->rule->from.items[position], a->err);
    return *name ? tg_scope_tensor(&scope, *name) : NULL;
}

static bool fuse(tg_arranger *a, const tg_tensor *source, const tg_renaming *renaming,
                 tg_output_tensor *tensor) {
    size_t count = renaming->rule->from.count;
    // Every member checks the whole group, and the first makes the tensor.
    tg_piece *pieces =
        TG_NEW(renaming->source == 0 ? a->arena : a->scratch, tg_piece, count, a->err);
    if (!pieces)
        return false;
    tensor->shape = source->shape;
    tensor->shape.extents[0] = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const tg_tensor *member = find_sibling(a, tensor->submodel, renaming, i, &name);
        if (!member)
            return name && fail_tensor(a, source,
                                       "it must be fused with '%s', which is missing; download "
                                       "the whole model again",
                                       name);
        if (!rows_divide(member, 1) || member->shape.rank != source->shape.rank ||
            (member->shape.rank == 2 && member->shape.extents[1] != source->shape.extents[1]))
            return fail_tensor(a, source,
                               "its shape %s can't be fused with %s of '%s'; pass --arch generic "
                               "to keep the tensors apart",
                               tg_format_shape(&source->shape).text,
                               tg_format_shape(&member->shape).text, name);
        pieces[i] = (tg_piece){member, 0, tg_shape_count(&member->shape)};
        tensor->shape.extents[0] += member->shape.extents[0];
    }
    tensor->values.pieces = pieces;
    tensor->values.piece_count = count;
    return true;
}

static bool is_in_last_block(tg_arranger *a, const tg_submodel *submodel, tg_renaming renaming,
                             bool *last) {
    unsigned long long next = strtoull(renaming.number, NULL, 10) + 1;
    renaming.number = tg_arena_format(a->scratch, a->err, "%llu", next);
    if (!renaming.number)
        return false;
    renaming.number_length = renaming.number_length > 0 ? (int)strlen(renaming.number) : 0;
    const char *name;
    *last = !find_sibling(a, submodel, &renaming, 0, &name);
    return name != NULL;
}

static bool swap_halves(tg_arranger *a, const tg_tensor *source, const tg_renaming *renaming,
                        tg_output_tensor *tensor) {
    bool swap = renaming->rule->swap == TG_SWAP_ALWAYS;
    if (renaming->rule->swap == TG_SWAP_LAST_BLOCK &&
        !is_in_last_block(a, tensor->submodel, *renaming, &swap))
        return false;
    if (!swap)
        return true;
    if (!rows_divide(source, 2))
        return fail_tensor(a, source,
                           "its shape %s has no two halves to swap; pass --arch generic to keep "
                           "it as it is",
                           tg_format_shape(&source->shape).text);
    tg_piece *pieces = TG_NEW(a->arena, tg_piece, 2, a->err);
    if (!pieces)
        return false;
    uint64_t half = tg_shape_count(&source->shape) / 2;
    pieces[0] = (tg_piece){source, half, half};
    pieces[1] = (tg_piece){source, 0, half};
    tensor->values.pieces = pieces;
    tensor->values.piece_count = 2;
    return true;
}

// A GGUF file that was arranged for a runtime has its heads interleaved already.
static bool source_is_interleaved(const tg_arranger *a, const tg_submodel *submodel) {
    const char *architecture = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);
    const char *sdcpp_prefix = submodel->family->sdcpp_prefix;
    return a->model->checkpoint->container == TG_GGUF &&
           (submodel->prefix[0]
                ? sdcpp_prefix && strcmp(submodel->prefix, sdcpp_prefix) == 0
                : architecture && strcmp(architecture, submodel->family->architecture) == 0);
}

static bool interleave(tg_arranger *a, const tg_tensor *source, tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    // The last rule that matches counts, so that a family can override the one that it extends.
    for (size_t i = submodel->family->interleaves.count; i-- > 0;) {
        const tg_interleave *rule = &submodel->family->interleaves.items[i];
        bool already = source_is_interleaved(a, submodel);
        bool wanted = !tg_runtimes_all(a->outline->runtimes, TG_KEEPS_SOURCE_LAYOUT) &&
                      (already || (!a->outline->as_is && submodel->output_prefix));
        if (wanted == already || !tg_patterns_match(&rule->patterns, tensor->local_name))
            continue;
        if (!rows_divide(source, 2 * rule->heads) || tensor->values.piece_count > 1)
            return fail_tensor(a, source,
                               "its shape %s is not the %llu attention heads that runtimes assume "
                               "of %s; pass --arch llm",
                               tg_format_shape(&source->shape).text,
                               (unsigned long long)rule->heads, submodel->family->name);
        uint64_t head_rows = source->shape.extents[0] / rule->heads;
        tg_step step =
            (already ? tg_step_deinterleave : tg_step_interleave)(&source->shape, head_rows);
        return tg_values_add_step(a->arena, &tensor->values, step, a->err);
    }
    return true;
}

// The family's own renames come first, then those of the layout.
static bool find_renaming(tg_arranger *a, const tg_submodel *submodel, const char *local_name,
                          tg_renaming *renaming) {
    *renaming = tg_renames_find(&submodel->family->renames, local_name);
    if (!submodel->layout || (renaming->rule && renaming->rule->from.count > 1))
        return true;
    if (renaming->rule)
        local_name = tg_renaming_format(a->scratch, renaming, "", renaming->rule->to, a->err);
    if (!local_name)
        return false;
    tg_renaming of_layout = tg_renames_find(&submodel->layout->renames, local_name);
    if (of_layout.rule)
        *renaming = of_layout;
    return true;
}

// A marker outside the submodel's prefix stays there.
static bool is_renamed(const tg_submodel *submodel, const tg_tensor *source) {
    return submodel->output_prefix &&
           tg_starts_with(source->name,
                          submodel->output_prefix[0] ? submodel->full_prefix : submodel->prefix);
}

static bool set_name(tg_arranger *a, const tg_tensor *source, const tg_renaming *renaming,
                     tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    tensor->name = source->name;
    if (!is_renamed(submodel, source))
        return true;
    if (renaming->rule)
        tensor->name = tg_renaming_format(a->arena, renaming, submodel->output_prefix,
                                          renaming->rule->to, a->err);
    else if (submodel->output_prefix[0] == '\0')
        tensor->name = tensor->local_name;
    else
        tensor->name =
            tg_arena_format(a->arena, a->err, "%s%s", submodel->output_prefix, tensor->local_name);
    if (tensor->name)
        tensor->local_name = tensor->name + strlen(submodel->output_prefix);
    return tensor->name != NULL;
}

static bool add_output_tensor(tg_arranger *a, const tg_submodel *submodel,
                              const tg_tensor *source) {
    tg_output_tensor tensor = {.submodel = submodel,
                               .local_name = tg_submodel_local_name(submodel, source->name)};
    tg_renaming renaming = {0};
    if (!a->outline->as_is && is_renamed(submodel, source) &&
        !find_renaming(a, submodel, tensor.local_name, &renaming))
        return false;
    const tg_rename *rule = renaming.rule;
    bool fused = rule && rule->from.count > 1;
    if (!(fused ? fuse(a, source, &renaming, &tensor) : take_whole(a, source, &tensor)) ||
        (rule && !swap_halves(a, source, &renaming, &tensor)))
        return false;
    if (renaming.source > 0)
        return true;
    if (rule && rule->addend != 0 &&
        !tg_values_add_step(a->arena, &tensor.values, tg_step_add(rule->addend), a->err))
        return false;
    if (!set_name(a, source, &renaming, &tensor) || !interleave(a, source, &tensor))
        return false;
    tensor.prefixed = strcmp(tensor.name, tensor.local_name) != 0;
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
        return fail_tensor(a, tg_values_origin(&tensor->values),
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
        const char *reason =
            drop_reason(a, submodel, tg_submodel_local_name(submodel, source->name));
        ok = reason ? add_dropped(a, (tg_dropped){source->name, reason})
                    : add_output_tensor(a, submodel, source);
    }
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
