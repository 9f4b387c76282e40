// From the stem of an adapter's layer to the values of a model. A stem starts with a prefix that
// says which network it is for, and each trainer has its own.
#ifndef TG_WEIGHTS_ADAPTER_STEMS_H
#define TG_WEIGHTS_ADAPTER_STEMS_H

#include "policy/detect/description.h"
#include "weights/adapter/names.h"
#include "weights/adapter/update.h"

typedef struct {
    const tg_outline *outline;       // of the model as it stands
    const tg_submodel_names **names; // for each of its submodels
} tg_target_finder;

bool tg_target_finder_make(tg_arena *arena, const tg_model *model,
                           const tg_description *description, tg_target_finder *finder,
                           tg_error *err);

// Leaves `target` empty if the model has no such layer. Fails only if memory runs out.
bool tg_find_target(tg_arena *arena, const tg_target_finder *finder, const tg_update *update,
                    tg_adapter_target *target, tg_error *err);

bool tg_stem_is_of_text_encoder(const char *stem);

// The stem without the prefixes that trainers add.
const char *tg_stem_layer_name(const char *stem);

#endif
