// Matching an importance matrix to the entries that are quantized.
#include "base/name_list.h"
#include "plan/lookup.h"
#include "plan/planner.h"

// A weight for each input of the layer, or for each input of each expert of a stack.
static bool has_right_size(const tg_imatrix_entry *importance, const tg_item *item) {
    const tg_shape *shape = &item->shape;
    if (item->use == TG_USE_CONV2D)
        return importance->count == tg_shape_count(shape) / shape->extents[0];
    uint64_t columns = tg_shape_row_length(shape);
    return importance->count == columns ||
           (shape->rank == 3 && importance->count == shape->extents[0] * columns);
}

static bool report(tg_planner *p, const tg_name_list *list, tg_notice_level level,
                   const char *fault, const char *advice) {
    return list->count == 0 ||
           tg_notice_add(p->arena, &p->plan->notices, p->err, level, "imatrix-unused",
                         "the importance matrix has %s for %s, quantized without it%s", fault,
                         tg_format_names(list).text, advice);
}

bool tg_importance_attach(tg_planner *p) {
    const tg_imatrix *imatrix = p->request->imatrix;
    tg_name_list missing = {0}, empty = {0}, misfit = {0};
    bool any_found = false;
    for (size_t i = 0; imatrix && i < p->plan->entry_count; i++) {
        tg_entry *entry = &p->plan->entries[i];
        const tg_item *item = entry->item;
        size_t position;
        if (entry->action != TG_QUANTIZE)
            continue;
        if (!tg_item_look_up(p->scratch, item, &imatrix->index, &position, p->err))
            return false;
        if (position == TG_NOT_FOUND) {
            // Calibration sees no input to an embedding table, and at 8 bits it hardly matters.
            if (item->role != TG_ROLE_EMBEDDING && tg_type_bits(entry->type) < 8)
                tg_name_list_add(&missing, item->name);
            continue;
        }
        any_found = true;
        const tg_imatrix_entry *importance = &imatrix->entries.items[position];
        if (!has_right_size(importance, item))
            tg_name_list_add(&misfit, item->name);
        else if (!importance->usable)
            tg_name_list_add(&empty, item->name);
        else
            entry->importance = importance;
    }
    const char *doubt = "; check that it was made for this model";
    return report(p, &missing, any_found ? TG_NOTE : TG_WARNING, "no entry",
                  any_found ? "" : doubt) &&
           report(p, &empty, TG_NOTE, "only zeros or invalid values", "") &&
           report(p, &misfit, TG_WARNING, "an entry of the wrong size", doubt);
}
