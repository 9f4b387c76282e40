// Recognising a family by the tensors of a model.
#ifndef TG_FAMILY_DETECT_H
#define TG_FAMILY_DETECT_H

#include "family/family.h"
#include "scheme/model.h"

// The tensors of a model whose names start with `prefix`.
typedef struct {
    const tg_model *model;
    const char *prefix;

} tg_scope;

const tg_tensor *tg_scope_tensor(const tg_scope *scope, const char *local_name);

// Whether the tensors are of the family. If so, `*layout` is the layout that they are in, or NULL
// if they have the family's own names.
bool tg_family_matches(const tg_family *family, const tg_scope *scope,
                       const tg_name_layout **layout);

#endif
