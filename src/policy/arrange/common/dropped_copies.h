// Tensors that a family drops as copies of another, such as a tied output layer.
#ifndef TG_POLICY_ARRANGE_COMMON_DROPPED_COPIES_H
#define TG_POLICY_ARRANGE_COMMON_DROPPED_COPIES_H

#include "policy/outline/outline.h"

// Adds a refusal to the outline if one is no copy after all.
bool tg_check_dropped_copies(tg_arena *arena, tg_outline *outline, tg_error *err);

#endif
