#include "family/detect.h"

#include "base/pattern.h"
#include "base/text.h"

#include <string.h>

const tg_tensor *tg_scope_tensor(const tg_scope *scope, const char *local_name) {
    const tg_model *model = scope->model;
    size_t position =
        tg_index_find_joined(&model->index, scope->prefix, strlen(scope->prefix), local_name);
    return position == TG_NOT_FOUND ? NULL : &model->tensors.items[position];
}

static bool tensor_fits(const tg_condition *condition, const tg_tensor *tensor) {
    if (!tensor)
        return false;
    uint64_t rows = tensor->shape.rank > 0 ? tensor->shape.extents[0] : 1;
    uint64_t columns = tensor->shape.rank > 1 ? tensor->shape.extents[1] : 1;
    return (!condition->rows || rows == condition->rows) &&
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
    return (!condition->tensor ||
            tensor_fits(condition, tg_scope_tensor(scope, condition->tensor))) &&
           (!condition->absent || !has_match(scope, condition->absent)) &&
           (!condition->folder ||
            (!gguf &&
             tg_pattern_matches(condition->folder, scope->model->checkpoint->folder_name))) &&
           (!condition->architecture ||
            (gguf && has_architecture(scope->model, condition->architecture)));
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

bool tg_family_matches(const tg_family *family, const tg_scope *scope,
                       const tg_name_layout **layout) {
    for (size_t i = 0; i < family->layouts.count; i++) {
        *layout = &family->layouts.items[i];
        if (matches(&(*layout)->detect, scope))
            return true;
    }
    *layout = NULL;
    return matches(&family->detect, scope);
}
