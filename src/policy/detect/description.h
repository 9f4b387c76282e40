// What a model is: its networks and the family of each. It is found once, from the names and the
// shapes, and holds for the model with its adapters merged too.
#ifndef TG_POLICY_DETECT_DESCRIPTION_H
#define TG_POLICY_DETECT_DESCRIPTION_H

#include "policy/outline/outline.h"

typedef struct tg_description {
    const tg_policy *policy;
    const tg_family *forced;               // NULL, or that of --arch
    const struct tg_description *unforced; // what it would be without --arch
    TG_LIST(tg_submodel) submodels;        // none is selected yet
    uint32_t *submodel_of;                 // for each of the model's tensors, and for one more
} tg_description;

// `family` is NULL, or the value of --arch.
const tg_description *tg_describe_model(tg_arena *arena, const tg_model *model,
                                        const tg_policy *policy, const char *family, tg_error *err);

// The same from a description that has been made already, under whatever --arch.
const tg_description *tg_description_force(tg_arena *arena, const tg_model *model,
                                           const tg_description *description, const char *family,
                                           tg_error *err);

// A model with an engine of its own is of another family in a file that is not for that engine.
// Gives `description` itself for any other model. `as_stored` says that the model is only being
// checked, and `runtimes` may be NULL.
const tg_description *tg_description_for_runtimes(tg_arena *arena, const tg_model *model,
                                                  const tg_description *description,
                                                  const tg_runtimes *runtimes, bool as_stored,
                                                  tg_error *err);

#endif
