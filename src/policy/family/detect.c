#include "policy/family/detect.h"

#include "base/pattern.h"
#include "base/text.h"
#include "policy/family/rename.h"
#include "policy/family/unet.h"

#include <string.h>

static bool tensor_fits(const tg_condition *condition, const tg_tensor *tensor) {
    if (!tensor)
        return false;
    uint64_t rows = tensor->shape.rank > 0 ? tensor->shape.extents[0] : 1;
    uint64_t columns = tensor->shape.rank > 1 ? tensor->shape.extents[1] : 1;
    return (!condition->rows || rows == condition->rows) &&
           (!condition->last_extent ||
            tg_shape_row_length(&tensor->shape) == condition->last_extent) &&
           (!condition->columns || columns == condition->columns) &&
           (!condition->rows_multiple_of || rows % condition->rows_multiple_of == 0);
}

static bool has_architecture(const tg_model *model, const char *architecture) {
    const char *found = tg_metadata_string(&model->metadata, TG_KEY_ARCHITECTURE);
    return found && strcmp(found, architecture) == 0;
}

static bool has_match(const tg_scope *scope, const char *pattern) {
    for (size_t i = 0; i < scope->model->tensors.count; i++) {
        const char *name = scope->model->tensors.items[i].name;
        if (tg_starts_with(name, scope->prefix) &&
            tg_pattern_matches(pattern, name + strlen(scope->prefix)))
            return true;
    }
    return false;
}

static bool meets(const tg_scope *scope, const tg_condition *condition) {
    // A GGUF file is no longer in the folder that it came from, whatever its folder is called.
    bool gguf = scope->model->checkpoint->container == TG_GGUF;
    if (condition->tensor && !tensor_fits(condition, tg_scope_tensor(scope, condition->tensor)))
        return false;
    if (condition->absent && has_match(scope, condition->absent))
        return false;
    if (condition->folder &&
        (gguf || !tg_pattern_matches(condition->folder, scope->model->checkpoint->folder_name)))
        return false;
    return !condition->architecture ||
           (gguf && has_architecture(scope->model, condition->architecture));
}

static bool matches(const tg_signature *signature, const tg_scope *scope) {
    for (size_t i = 0; i < signature->count; i++) {
        const tg_conditions *conditions = &signature->items[i];
        size_t met = 0;
        while (met < conditions->count && meets(scope, &conditions->items[met]))
            met++;
        if (met == conditions->count)
            return true;
    }
    return false;
}

static bool is_dropped(const tg_family *family, const char *name) {
    for (size_t i = 0; i < family->drops.count; i++)
        if (tg_patterns_match(&family->drops.items[i].patterns, name))
            return true;
    return false;
}

// The first tensor that has no place in the naming, or NULL. A marker, which holds one value or
// none, has a place in any.
static const tg_tensor *find_extra(const tg_family *family, const tg_naming *naming,
                                   const tg_scope *scope) {
    for (size_t i = 0; naming->complete && i < scope->model->tensors.count; i++) {
        const tg_tensor *tensor = &scope->model->tensors.items[i];
        const char *name = tg_scope_local_name(scope, i);
        if (!name || tg_shape_count(&tensor->shape) <= 1 || is_dropped(family, name))
            continue;
        tg_unet_name flattened;
        if (naming->flatten_levels)
            name = tg_unet_flatten(scope, name, &flattened);
        if (!tg_renames_find(&naming->renames, name).rule &&
            !tg_patterns_match(&naming->unchanged, name))
            return tensor;
    }
    return NULL;
}

bool tg_family_matches(const tg_family *family, const tg_scope *scope, const tg_naming **naming,
                       tg_near_miss *near_miss) {
    for (size_t i = 0; i < family->namings.count; i++) {
        *naming = &family->namings.items[i];
        if (!matches(&(*naming)->detect, scope))
            continue;
        const tg_tensor *extra = find_extra(family, *naming, scope);
        if (!extra)
            return true;
        if (!near_miss->family)
            *near_miss = (tg_near_miss){family, *naming, extra};
    }
    *naming = NULL;
    return matches(&family->detect, scope);
}
