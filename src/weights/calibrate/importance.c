#include "weights/calibrate/importance.h"

#include "base/bytes.h"
#include "weights/calibrate/estimate.h"

#include <string.h>

bool tg_importances_prepare(tg_arena *arena, tg_importances *provider, const tg_plan *plan,
                            const tg_pool *pool, tg_error *err) {
    if (provider->estimates || !plan->has_estimates)
        return true;
    *provider =
        (tg_importances){plan->outline, tg_estimate_importance(arena, plan->outline, pool, err)};
    return provider->estimates != NULL;
}

bool tg_importances_fill(const tg_importances *provider, const tg_entry *entry, uint64_t first,
                         size_t count, float **weights, tg_error *err) {
    const tg_imatrix_entry *listed = entry->importance.listed;
    const float *estimate = NULL;
    if (entry->importance.source == TG_IMPORTANCE_ESTIMATED && provider && provider->estimates)
        estimate = provider->estimates[entry->tensor - provider->outline->tensors.items];
    if (!listed && !estimate) {
        *weights = NULL;
        return true;
    }
    // In a file, each expert of a stack may have its own.
    const tg_shape *shape = &entry->tensor->shape;
    uint64_t known = listed ? listed->count : tg_shape_row_length(shape);
    uint64_t experts =
        shape->rank == 3 && known == shape->extents[0] * shape->extents[2] ? shape->extents[0] : 1;
    uint64_t columns = known / experts, expert_values = tg_shape_count(shape) / experts;
    for (size_t done = 0, length; done < count; done += length) {
        uint64_t at = first + done, column = at % columns;
        float *next = *weights + done;
        length = (size_t)tg_min(columns - column, count - done);
        if (estimate)
            memcpy(next, estimate + column, length * sizeof *next);
        else if (done >= columns && at % expert_values >= columns)
            memcpy(next, next - columns, length * sizeof *next);
        else if (!tg_imatrix_read(listed, at / expert_values * columns + column, length, next, err))
            return false;
    }
    return true;
}
