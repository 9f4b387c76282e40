// Finding a tensor of one submodel by any name that its family's data gives it. The model may be in
// one naming and the adapter in another, in either direction.
#ifndef TG_WEIGHTS_ADAPTER_NAMES_H
#define TG_WEIGHTS_ADAPTER_NAMES_H

#include "policy/outline/outline.h"
#include "weights/adapter/target.h"

typedef struct tg_submodel_names tg_submodel_names;

// `stored` is the model's outline as it stands. `arranged` is NULL, or its outline under the
// family's own names. `position` selects a submodel of both.
const tg_submodel_names *tg_submodel_names_new(tg_arena *arena, const tg_policy *policy,
                                               const tg_outline *stored, const tg_outline *arranged,
                                               size_t position, tg_error *err);

// Leaves `target` empty if no tensor has that name, which may have underscores for dots. `rows`
// is what the adapter has, and tells how a fused tensor is divided. Fails only if memory runs out.
bool tg_find_by_name(tg_arena *arena, const tg_submodel_names *names, const char *name,
                     uint64_t rows, tg_adapter_target *target, tg_error *err);

#endif
