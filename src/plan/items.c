// From the model's tensors to the output's: dropping, renaming, fusing and rearranging rows.
#include "base/text.h"
#include "family/detect.h"
#include "family/rename.h"
#include "plan/outliner.h"

#include <stdlib.h>
#include <string.h>

#define fail_tensor(o, tensor, ...)                                                                \
    tg_fail_tensor((o)->err, TG_ERROR_MALFORMED, (o)->path, (tensor)->name, __VA_ARGS__)

static tg_evidence evidence_of(const tg_outliner *o, const tg_part *part) {
    return (tg_evidence){.model = o->model, .prefix = part->full_prefix};
}

static const char *drop_reason(const tg_outliner *o, const tg_part *part, const char *local_name) {
    if (!part->selected)
        return "not in the chosen component";
    tg_evidence evidence = evidence_of(o, part);
    for (size_t i = 0; !o->faithful && i < part->family->drops.count; i++) {
        const tg_drop *drop = &part->family->drops.items[i];
        if (tg_patterns_match(&drop->patterns, local_name) &&
            (!drop->if_present || tg_evidence_tensor(&evidence, drop->if_present)))
            return drop->reason;
    }
    return NULL;
}

static bool add_dropped(tg_outliner *o, tg_dropped dropped) {
    tg_dropped *slot = TG_PUSH(o->arena, &o->outline->dropped, o->err);
    if (slot)
        *slot = dropped;
    return slot != NULL;
}

static bool take_whole(tg_outliner *o, const tg_tensor *tensor, tg_item *item) {
    tg_piece *piece = TG_NEW(o->arena, tg_piece, 1, o->err);
    if (!piece)
        return false;
    *piece = (tg_piece){tensor, 0, tg_shape_count(&tensor->shape)};
    item->shape = tensor->shape;
    item->pieces = piece;
    item->piece_count = 1;
    return true;
}

// Whether the first dimension is made of `groups` equal groups of rows that can be moved apart.
static bool rows_divide(const tg_tensor *tensor, uint64_t groups) {
    uint64_t block = tensor->plain_type ? tg_type_of(tensor->plain_type)->block_values : 1;
    return (tensor->shape.rank == 2 || (tensor->shape.rank == 1 && block == 1)) &&
           tg_shape_count(&tensor->shape) > 0 && tensor->shape.extents[0] % groups == 0 &&
           tg_shape_row_length(&tensor->shape) % block == 0 &&
           !(tensor->plain_type && tg_type_is_integer(tensor->plain_type));
}

// The tensor that the renaming's rule would match with another of its `from`. Sets `*name` to NULL
// if memory ran out.
static const tg_tensor *find_sibling(tg_outliner *o, const tg_part *part,
                                     const tg_renaming *renaming, size_t source,
                                     const char **name) {
    tg_evidence evidence = evidence_of(o, part);
    *name = tg_renaming_spell(o->scratch, renaming, "", renaming->rule->from.items[source], o->err);
    return *name ? tg_evidence_tensor(&evidence, *name) : NULL;
}

static bool fuse(tg_outliner *o, const tg_tensor *tensor, const tg_renaming *renaming,
                 tg_item *item) {
    size_t count = renaming->rule->from.count;
    // Every member checks the whole group, and the first makes the item.
    tg_piece *pieces =
        TG_NEW(renaming->source == 0 ? o->arena : o->scratch, tg_piece, count, o->err);
    if (!pieces)
        return false;
    item->shape = tensor->shape;
    item->shape.extents[0] = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const tg_tensor *member = find_sibling(o, item->part, renaming, i, &name);
        if (!member)
            return name && fail_tensor(o, tensor,
                                       "it must be fused with '%s', which is missing; download "
                                       "the whole model again",
                                       name);
        if (!rows_divide(member, 1) || member->shape.rank != tensor->shape.rank ||
            (member->shape.rank == 2 && member->shape.extents[1] != tensor->shape.extents[1]))
            return fail_tensor(o, tensor,
                               "its shape %s can't be fused with %s of '%s'; pass --arch generic "
                               "to keep the tensors apart",
                               tg_format_shape(&tensor->shape).text,
                               tg_format_shape(&member->shape).text, name);
        pieces[i] = (tg_piece){member, 0, tg_shape_count(&member->shape)};
        item->shape.extents[0] += member->shape.extents[0];
    }
    item->pieces = pieces;
    item->piece_count = count;
    return true;
}

static bool is_in_last_block(tg_outliner *o, const tg_part *part, tg_renaming renaming,
                             bool *last) {
    unsigned long long next = strtoull(renaming.number, NULL, 10) + 1;
    renaming.number = tg_arena_format(o->scratch, o->err, "%llu", next);
    if (!renaming.number)
        return false;
    renaming.number_length = renaming.number_length > 0 ? (int)strlen(renaming.number) : 0;
    const char *name;
    *last = !find_sibling(o, part, &renaming, 0, &name);
    return name != NULL;
}

static bool swap_halves(tg_outliner *o, const tg_tensor *tensor, const tg_renaming *renaming,
                        tg_item *item) {
    bool swap = renaming->rule->swap == TG_SWAP_ALWAYS;
    if (renaming->rule->swap == TG_SWAP_LAST_BLOCK &&
        !is_in_last_block(o, item->part, *renaming, &swap))
        return false;
    if (!swap)
        return true;
    if (!rows_divide(tensor, 2))
        return fail_tensor(o, tensor,
                           "its shape %s has no two halves to swap; pass --arch generic to keep "
                           "it as it is",
                           tg_format_shape(&tensor->shape).text);
    tg_piece *pieces = TG_NEW(o->arena, tg_piece, 2, o->err);
    if (!pieces)
        return false;
    uint64_t half = tg_shape_count(&tensor->shape) / 2;
    pieces[0] = (tg_piece){tensor, half, half};
    pieces[1] = (tg_piece){tensor, 0, half};
    item->pieces = pieces;
    item->piece_count = 2;
    return true;
}

// A GGUF file that was arranged for a runtime has its heads interleaved already.
static bool source_is_interleaved(const tg_outliner *o, const tg_part *part) {
    const char *label = tg_metadata_string(&o->model->metadata, TG_KEY_ARCHITECTURE);
    const char *sdcpp_prefix = part->family->sdcpp_prefix;
    return o->model->checkpoint->container == TG_GGUF &&
           (part->prefix[0] ? sdcpp_prefix && strcmp(part->prefix, sdcpp_prefix) == 0
                            : label && strcmp(label, part->family->label) == 0);
}

static bool interleave(tg_outliner *o, const tg_tensor *tensor, tg_item *item) {
    const tg_part *part = item->part;
    for (size_t i = 0; i < part->family->interleaves.count; i++) {
        const tg_interleave *rule = &part->family->interleaves.items[i];
        bool already = source_is_interleaved(o, part);
        bool wanted =
            !o->request->safetensors && (already || (!o->faithful && part->output_prefix));
        if (wanted == already || !tg_patterns_match(&rule->patterns, item->local_name))
            continue;
        if (!rows_divide(tensor, 2 * rule->heads) || item->piece_count > 1 ||
            tensor->shape.extents[0] / rule->heads > UINT32_MAX)
            return fail_tensor(o, tensor,
                               "its shape %s is not the %llu attention heads that runtimes assume "
                               "of %s; pass --arch llm",
                               tg_format_shape(&tensor->shape).text,
                               (unsigned long long)rule->heads, part->family->name);
        item->head_rows = (uint32_t)(tensor->shape.extents[0] / rule->heads);
        item->deinterleave = already;
    }
    return true;
}

// The family's own renames come first, then those of the layout.
static bool find_renaming(tg_outliner *o, const tg_part *part, const char *local_name,
                          tg_renaming *renaming) {
    *renaming = tg_renames_find(&part->family->renames, local_name);
    if (!part->layout || (renaming->rule && renaming->rule->from.count > 1))
        return true;
    if (renaming->rule)
        local_name = tg_renaming_spell(o->scratch, renaming, "", renaming->rule->to, o->err);
    if (!local_name)
        return false;
    tg_renaming of_layout = tg_renames_find(&part->layout->renames, local_name);
    if (of_layout.rule)
        *renaming = of_layout;
    return true;
}

// A marker that lies outside the part's prefix stays there.
static bool is_renamed(const tg_part *part, const tg_tensor *tensor) {
    return part->output_prefix &&
           tg_starts_with(tensor->name, part->output_prefix[0] ? part->full_prefix : part->prefix);
}

static bool name_item(tg_outliner *o, const tg_tensor *tensor, const tg_renaming *renaming,
                      tg_item *item) {
    const tg_part *part = item->part;
    item->name = tensor->name;
    if (!is_renamed(part, tensor))
        return true;
    if (renaming->rule)
        item->name =
            tg_renaming_spell(o->arena, renaming, part->output_prefix, renaming->rule->to, o->err);
    else if (part->output_prefix[0] == '\0')
        item->name = item->local_name;
    else
        item->name =
            tg_arena_format(o->arena, o->err, "%s%s", part->output_prefix, item->local_name);
    if (item->name)
        item->local_name = item->name + strlen(part->output_prefix);
    return item->name != NULL;
}

static bool add_item(tg_outliner *o, const tg_part *part, const tg_tensor *tensor) {
    tg_item item = {.part = part, .local_name = tg_part_local_name(part, tensor->name)};
    tg_renaming renaming = {0};
    if (!o->faithful && is_renamed(part, tensor) &&
        !find_renaming(o, part, item.local_name, &renaming))
        return false;
    const tg_rename *rule = renaming.rule;
    bool fused = rule && rule->from.count > 1;
    if (!(fused ? fuse(o, tensor, &renaming, &item) : take_whole(o, tensor, &item)) ||
        (rule && !swap_halves(o, tensor, &renaming, &item)))
        return false;
    if (renaming.source > 0)
        return true;
    item.addend = rule ? rule->addend : 0;
    if (!name_item(o, tensor, &renaming, &item) || !interleave(o, tensor, &item))
        return false;
    o->outline->items.items[o->outline->items.count++] = item;
    return true;
}

static int compare_names(const void *a, const void *b) {
    const char *x = ((const tg_item *)a)->name, *y = ((const tg_item *)b)->name;
    int last = (strcmp(x, TG_SILENCE_LATENT) == 0) - (strcmp(y, TG_SILENCE_LATENT) == 0);
    return last != 0 ? last : strcmp(x, y);
}

static bool index_item(tg_outliner *o, size_t position) {
    tg_outline *outline = o->outline;
    const tg_item *item = &outline->items.items[position];
    size_t earlier = tg_index_find(&outline->index, item->name);
    if (earlier != TG_NOT_FOUND)
        return fail_tensor(o, item->pieces->tensor,
                           "it and '%s' would both be written as '%s'; remove one of them",
                           outline->items.items[earlier].pieces->tensor->name, item->name);
    return tg_index_put(o->arena, &outline->index, item->name, position, o->err);
}

bool tg_items_make(tg_outliner *o) {
    tg_outline *outline = o->outline;
    const tg_model *model = o->model;
    // With room for a tensor from outside the model.
    outline->items.capacity = model->tensors.count + 1;
    outline->items.items = TG_NEW(o->arena, tg_item, outline->items.capacity, o->err);
    bool ok = outline->items.items &&
              tg_index_reserve(o->arena, &outline->index, outline->items.capacity, o->err);
    for (size_t i = 0; ok && i < model->dropped.count; i++)
        ok = add_dropped(o, model->dropped.items[i]);
    for (size_t i = 0; ok && i < model->tensors.count; i++) {
        const tg_tensor *tensor = &model->tensors.items[i];
        const tg_part *part = &outline->parts.items[o->part_of[i]];
        const char *reason = drop_reason(o, part, tg_part_local_name(part, tensor->name));
        ok =
            reason ? add_dropped(o, (tg_dropped){tensor->name, reason}) : add_item(o, part, tensor);
    }
    if (ok && !o->faithful && outline->main_part->family->engine != TG_ENGINE_DIFFUSION)
        qsort(outline->items.items, outline->items.count, sizeof(tg_item), compare_names);
    for (size_t i = 0; ok && i < outline->items.count; i++)
        ok = index_item(o, i);
    return ok && (outline->items.count > 0 ||
                  tg_fail(o->err, TG_ERROR_NOT_A_MODEL,
                          "%s: it holds only tensors that no runtime uses; pass the file that has "
                          "the model's weights",
                          o->path));
}

bool tg_items_add(tg_outliner *o, const char *name, const tg_tensor *tensor) {
    tg_item *item = TG_PUSH(o->arena, &o->outline->items, o->err);
    if (!item)
        return false;
    *item = (tg_item){.name = name, .local_name = name, .part = o->outline->main_part};
    return take_whole(o, tensor, item) && index_item(o, o->outline->items.count - 1);
}
