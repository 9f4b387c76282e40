// Recognising a family by the tensors of a model.
#ifndef TG_POLICY_FAMILY_DETECT_H
#define TG_POLICY_FAMILY_DETECT_H

#include "policy/family/family.h"
#include "policy/family/scope.h"

// A naming that a model has the marks of, though one of its tensors has no place in it.
typedef struct {
    const tg_family *family; // NULL if there is no such naming
    const tg_naming *naming;
    const tg_tensor *extra;
} tg_near_miss;

// Whether the tensors are of the family. If so, `*naming` is the naming that they are in, or NULL
// if they have the family's own names. Fills in `near_miss` if it is still empty and there is one.
bool tg_family_matches(const tg_family *family, const tg_scope *scope, const tg_naming **naming,
                       tg_near_miss *near_miss);

#endif
