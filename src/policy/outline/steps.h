// The steps that can be applied to a tensor's values.
#ifndef TG_POLICY_OUTLINE_STEPS_H
#define TG_POLICY_OUTLINE_STEPS_H

#include "policy/outline/values.h"

// What has been done to a tensor's trained values that can't be seen in them. 0 stands for nothing.
typedef struct {
    uint64_t heads; // its rows are interleaved for this many attention heads
    float addend;
} tg_transforms;

// Adds the steps that take values which have some transforms to those that are wanted. `shape` is
// that of the source, whose rows must make twice as many equal groups as either has heads.
bool tg_values_transform(tg_arena *arena, tg_values *values, const tg_shape *shape,
                         tg_transforms have, tg_transforms wanted, tg_error *err);

#endif
