// Applies a family's rename rules, which may also fuse tensors, swap their halves, add to them or
// reshape them.
#include "policy/family/rename.h"

#include "base/text.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/family/unet.h"

#include <stdlib.h>
#include <string.h>

// The tensor whose name has the rule's `from` at `position` in place of the one that matched. Sets
// `*name` to that name, or to NULL if memory ran out.
static const tg_tensor *find_sibling(tg_arrangement *a, const tg_submodel *submodel,
                                     const tg_renaming *renaming, size_t position,
                                     const char **name) {
    tg_scope scope = {.model = a->model, .prefix = submodel->full_prefix};
    *name =
        tg_renaming_format(a->scratch, renaming, "", renaming->rule->from.items[position], a->err);
    return *name ? tg_scope_tensor(&scope, *name) : NULL;
}

static bool fuse(tg_arrangement *a, const tg_tensor *source, const tg_renaming *renaming,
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
            return name &&
                   tg_fail_source_tensor(a, source,
                                         "it must be fused with '%s', which is missing; download "
                                         "the whole model again",
                                         name);
        if (!tg_rows_divide(member, 1) || member->shape.rank != source->shape.rank ||
            (member->shape.rank == 2 && member->shape.extents[1] != source->shape.extents[1]))
            return tg_fail_source_tensor(
                a, source,
                "its shape %s can't be fused with %s of '%s'; pass --arch generic "
                "to keep the tensors apart",
                tg_format_shape(&source->shape).text, tg_format_shape(&member->shape).text, name);
        pieces[i] = (tg_piece){member, 0, tg_shape_count(&member->shape)};
        tensor->shape.extents[0] += member->shape.extents[0];
    }
    tensor->values.pieces = pieces;
    tensor->values.piece_count = count;
    return true;
}

static bool is_in_last_block(tg_arrangement *a, const tg_submodel *submodel, tg_renaming renaming,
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

static bool swap_halves(tg_arrangement *a, const tg_tensor *source, const tg_renaming *renaming,
                        tg_output_tensor *tensor) {
    bool swap = renaming->rule->swap == TG_SWAP_ALWAYS;
    if (renaming->rule->swap == TG_SWAP_LAST_BLOCK &&
        !is_in_last_block(a, tensor->submodel, *renaming, &swap))
        return false;
    if (!swap)
        return true;
    if (!tg_rows_divide(source, 2))
        return tg_fail_source_tensor(
            a, source,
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

static bool reshape(tg_arrangement *a, const tg_tensor *source, const tg_shape *wanted,
                    tg_output_tensor *tensor) {
    tg_shape shape = *wanted;
    uint64_t left = tg_shape_count(&tensor->shape), *open = NULL;
    bool divides = true;
    for (unsigned i = 0; i < shape.rank; i++) {
        if (shape.extents[i] == 0) {
            open = &shape.extents[i];
        } else {
            divides &= left % shape.extents[i] == 0;
            left /= shape.extents[i];
        }
    }
    if (!divides || (!open && left != 1))
        return tg_fail_source_tensor(
            a, source,
            "its shape %s does not fit the one that %s gives it; pass --arch "
            "generic to keep it as it is",
            tg_format_shape(&tensor->shape).text, tensor->submodel->family->name);
    if (open)
        *open = left;
    tensor->shape = shape;
    return true;
}

// Renumbers `*local_name` if the naming calls for that.
static bool flatten_levels(tg_arrangement *a, const tg_submodel *submodel,
                           const char **local_name) {
    if (!submodel->naming || !submodel->naming->flatten_levels)
        return true;
    tg_scope scope = {.model = a->model, .prefix = submodel->full_prefix};
    tg_unet_name flattened;
    const char *name = tg_unet_flatten(&scope, *local_name, &flattened);
    *local_name = tg_arena_text(a->arena, name, strlen(name), a->err);
    return *local_name != NULL;
}

// The family's own renames come first, then those of the naming.
static bool find_renaming(tg_arrangement *a, tg_output_tensor *tensor, tg_renaming *renaming) {
    const tg_submodel *submodel = tensor->submodel;
    if (!flatten_levels(a, submodel, &tensor->local_name))
        return false;
    const char *local_name = tensor->local_name;
    *renaming = tg_renames_find(&submodel->family->renames, local_name);
    if (!submodel->naming || (renaming->rule && renaming->rule->from.count > 1))
        return true;
    if (renaming->rule)
        local_name = tg_renaming_format(a->scratch, renaming, "", renaming->rule->to, a->err);
    if (!local_name)
        return false;
    tg_renaming of_naming = tg_renames_find(&submodel->naming->renames, local_name);
    if (of_naming.rule)
        *renaming = of_naming;
    return true;
}

// A marker outside the submodel's prefix stays there.
static bool is_renamed(const tg_submodel *submodel, const tg_tensor *source) {
    return submodel->output_prefix &&
           tg_starts_with(source->name,
                          submodel->output_prefix[0] ? submodel->full_prefix : submodel->prefix);
}

static bool set_name(tg_arrangement *a, const tg_renaming *renaming, tg_output_tensor *tensor) {
    const char *prefix = tensor->submodel->output_prefix;
    if (renaming->rule)
        tensor->name = tg_renaming_format(a->arena, renaming, prefix, renaming->rule->to, a->err);
    else if (prefix[0] == '\0')
        tensor->name = tensor->local_name;
    else
        tensor->name = tg_arena_format(a->arena, a->err, "%s%s", prefix, tensor->local_name);
    if (tensor->name)
        tensor->local_name = tensor->name + strlen(prefix);
    return tensor->name != NULL;
}

static bool apply_rule(tg_arrangement *a, const tg_renaming *renaming, tg_output_tensor *tensor) {
    const tg_rename *rule = renaming->rule;
    const tg_tensor *source = tg_values_origin(&tensor->values);
    tensor->transforms.addend = rule->addend;
    return (rule->from.count == 1 || fuse(a, source, renaming, tensor)) &&
           swap_halves(a, source, renaming, tensor) &&
           (!rule->shape || reshape(a, source, rule->shape, tensor));
}

static bool replace_in_name(tg_arrangement *a, tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    if (!submodel->output_prefix)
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

// Families know a tensor by their own name for it, whichever naming the output has.
static bool translate_local_name(tg_arrangement *a, tg_output_tensor *tensor) {
    tg_renaming renaming;
    if (!find_renaming(a, tensor, &renaming))
        return false;
    if (renaming.rule)
        tensor->local_name = tg_renaming_format(a->arena, &renaming, "", renaming.rule->to, a->err);
    return tensor->local_name != NULL;
}

bool tg_rename_tensor(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed) {
    const tg_submodel *submodel = tensor->submodel;
    const tg_tensor *source = tg_values_origin(&tensor->values);
    if (is_renamed(submodel, source)) {
        tg_renaming renaming = {0};
        if (!submodel->keeps_naming && !find_renaming(a, tensor, &renaming))
            return false;
        if (renaming.rule && !apply_rule(a, &renaming, tensor))
            return false;
        *absorbed = renaming.source > 0;
        if (*absorbed)
            return true;
        if (!set_name(a, &renaming, tensor))
            return false;
    }
    if (!replace_in_name(a, tensor))
        return false;
    tensor->prefixed = strcmp(tensor->name, tensor->local_name) != 0;
    if (submodel->naming && submodel->naming->only_for)
        tensor->local_name = tg_submodel_local_name(submodel, source->name);
    return !submodel->keeps_naming || translate_local_name(a, tensor);
}

bool tg_keep_name(tg_arrangement *a, tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    if (is_renamed(submodel, tg_values_origin(&tensor->values)))
        tensor->name = tensor->local_name;
    tensor->prefixed = strcmp(tensor->name, tensor->local_name) != 0;
    return !submodel->naming || !submodel->naming->kept_for || translate_local_name(a, tensor);
}
