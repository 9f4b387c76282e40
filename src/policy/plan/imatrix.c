// Matching an importance matrix to the entries that are quantized.
#include "base/name_list.h"
#include "policy/outline/lookup.h"
#include "policy/plan/planner.h"

// A weight for each input of the layer, or for each input of each expert of a stack.
static bool has_right_size(const tg_imatrix_entry *importance, const tg_output_tensor *tensor) {
    const tg_shape *shape = &tensor->shape;
    if (tensor->use == TG_USE_CONV2D)
        return importance->count == tg_shape_count(shape) / shape->extents[0];
    uint64_t columns = tg_shape_row_length(shape);
    return importance->count == columns ||
           (shape->rank == 3 && importance->count == shape->extents[0] * columns);
}

static bool report(tg_planner *p, const tg_name_list *list, tg_notice_kind kind,
                   const char *problem, const char *remedy) {
    return list->count == 0 ||
           tg_planner_notice(p, kind, "the importance matrix has %s for %s, quantized without it%s",
                             problem, tg_format_names(list).text, remedy);
}

static bool report_scaled_output(tg_planner *p) {
    bool has_layers = false, any_takes = false;
    for (size_t i = 0; i < p->plan->entry_count; i++) {
        has_layers |= p->plan->entries[i].format != TG_TYPE_NONE;
        any_takes |= tg_entry_takes_importance(&p->plan->entries[i]);
    }
    bool asked = p->request->imatrix || p->request->estimate == TG_ESTIMATE_ALWAYS;
    return !asked || !has_layers || any_takes ||
           tg_planner_notice(
               p, TG_NOTICE_IMATRIX_UNUSED,
               "--imatrix has no effect on int8, fp8, mxfp8 or codes that are kept; leave "
               "it out, or choose a type such as w4a8-convrot");
}

bool tg_attach_imatrix(tg_planner *p) {
    const tg_imatrix *imatrix = p->request->imatrix;
    tg_name_list missing = {0}, empty = {0}, wrong_size = {0};
    bool any_found = false;
    for (size_t i = 0; imatrix && i < p->plan->entry_count; i++) {
        tg_entry *entry = &p->plan->entries[i];
        const tg_output_tensor *tensor = entry->tensor;
        size_t position;
        if (!tg_entry_takes_importance(entry))
            continue;
        if (!tg_look_up_tensor(p->scratch, tensor, &imatrix->index, &position, p->err))
            return false;
        if (position == TG_NOT_FOUND) {
            // Calibration sees no input to an embedding table, and at 8 bits it hardly matters.
            if (tensor->role != TG_ROLE_EMBEDDING && tg_type_bits(entry->type) < 8)
                tg_name_list_add(&missing, tensor->name);
            continue;
        }
        any_found = true;
        const tg_imatrix_entry *importance = &imatrix->entries.items[position];
        if (!has_right_size(importance, tensor))
            tg_name_list_add(&wrong_size, tensor->name);
        else if (!importance->usable)
            tg_name_list_add(&empty, tensor->name);
        else
            entry->importance = (tg_importance){TG_IMPORTANCE_FILE, importance};
    }
    const char *remedy = "; check that it was made for this model";
    return report_scaled_output(p) &&
           report(p, &missing, any_found ? TG_NOTICE_IMATRIX_PARTIAL : TG_NOTICE_IMATRIX_UNUSED,
                  "no entry", any_found ? "" : remedy) &&
           report(p, &empty, TG_NOTICE_IMATRIX_PARTIAL, "only zeros or invalid values", "") &&
           report(p, &wrong_size, TG_NOTICE_IMATRIX_UNUSED, "an entry of the wrong size", remedy);
}
