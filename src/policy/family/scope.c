#include "policy/family/scope.h"

#include "base/text.h"

#include <string.h>

const tg_tensor *tg_scope_tensor(const tg_scope *scope, const char *local_name) {
    const tg_model *model = scope->model;
    size_t position =
        tg_index_find_joined(&model->index, scope->prefix, strlen(scope->prefix), local_name);
    return position == TG_NOT_FOUND ? NULL : &model->tensors.items[position];
}

const char *tg_scope_local_name(const tg_scope *scope, size_t position) {
    const char *name = scope->model->tensors.items[position].name;
    bool owned = !scope->submodel_of || scope->submodel_of[position] == scope->submodel;
    return owned && tg_starts_with(name, scope->prefix) ? name + strlen(scope->prefix) : NULL;
}
