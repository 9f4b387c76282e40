// Fused q, k and v that a publisher's shards hold head by head. Their names and shapes are those of
// the usual order, so only the files that they come in show it.
#ifndef TG_POLICY_DETECT_HEAD_ORDER_H
#define TG_POLICY_DETECT_HEAD_ORDER_H

#include "policy/detect/description.h"

// The model with those tensors in the order that runtimes and adapters expect. It is `model` itself
// if there are none.
const tg_model *tg_restore_head_order(tg_arena *arena, const tg_model *model,
                                      const tg_description *description, tg_error *err);

#endif
