// What loads, but is known to give black images, noise or a weaker prompt on some setups. A plan's
// notices and `verify` both report these.
#ifndef TG_POLICY_PLAN_RISKS_H
#define TG_POLICY_PLAN_RISKS_H

#include "policy/outline/outline.h"

// The tensors that have one risk.
typedef struct {
    size_t count;
    const char *example; // the first one's name
    tg_type worst_type;
} tg_risk;

// Zeroed, it holds none.
typedef struct {
    tg_risk low_bits; // text encoder tensors below 8 bits
    tg_risk f16_activations;
    tg_risk rotated;
    uint32_t rotation_group; // of the last rotated tensor
} tg_risks;

// Counts a tensor that is stored in `type`, and rotated in groups of `rotation` unless that is 0.
void tg_risks_add(tg_risks *risks, const tg_output_tensor *tensor, tg_type type, uint32_t rotation);

// Each sets `*text` to a clause that states the risk, or to NULL if the outline's runtimes don't
// have it. They fail only if memory runs out.
bool tg_describe_f16_activations(tg_arena *arena, const tg_outline *outline, const tg_risks *risks,
                                 const char **text, tg_error *err);
bool tg_describe_rotation(tg_arena *arena, const tg_outline *outline, const tg_risks *risks,
                          const char **text, tg_error *err);

#endif
