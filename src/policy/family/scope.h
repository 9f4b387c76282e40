// The tensors of one network in a model.
#ifndef TG_POLICY_FAMILY_SCOPE_H
#define TG_POLICY_FAMILY_SCOPE_H

#include "read/quantized/model.h"

// Those whose names start with `prefix`.
typedef struct {
    const tg_model *model;
    const char *prefix;
    // NULL, or each tensor's submodel, for where an empty prefix would take in other networks.
    const uint32_t *submodel_of;
    uint32_t submodel;
} tg_scope;

const tg_tensor *tg_scope_tensor(const tg_scope *scope, const char *local_name);

// The name of the model's tensor at `position`, without the prefix. NULL if it is out of scope.
const char *tg_scope_local_name(const tg_scope *scope, size_t position);

#endif
