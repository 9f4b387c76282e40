// The numbering of a UNet's blocks. diffusers groups them by level of resolution, and the original
// counts them through, so a block's number depends on how many the earlier levels have.
#ifndef TG_POLICY_FAMILY_UNET_H
#define TG_POLICY_FAMILY_UNET_H

#include "policy/family/scope.h"

typedef struct {
    char text[256];
} tg_unet_name;

// Turns "down_blocks.1.resnets.0.X" into "input_blocks.4.0.X", and likewise for the middle and the
// way up. Returns the text of `result`, or `name` itself if it is in no such block. The model
// may have either naming, and `name` may have dots for its underscores.
const char *tg_unet_flatten(const tg_scope *scope, const char *name, tg_unet_name *result);

#endif
