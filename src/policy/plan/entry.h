// One entry of a plan: how an output tensor is stored, and why.
#ifndef TG_POLICY_PLAN_ENTRY_H
#define TG_POLICY_PLAN_ENTRY_H

#include "policy/outline/outline.h"
#include "read/companions/imatrix.h"

// What the planner did to an entry that the user should be told of.
typedef enum {
    TG_ENTRY_WIDENED = 1,         // the type that was wanted can't hold the values
    TG_ENTRY_RULE_UNLOADABLE = 2, // a user's rule asked for a type that the tensor can't have
    TG_ENTRY_RULE_TOO_NARROW = 4, // a user's rule would have taken a text encoder below 8 bits
    TG_ENTRY_IGNORES_TYPE = 8,    // its component does not follow --type
} tg_entry_flag;

typedef struct {
    const tg_output_tensor *tensor;
    const struct tg_encoder *encoder;
    tg_type type;
    const char *reason;
    tg_shape stored_shape;              // after folding or regrouping
    bool keep_rotation;                 // the values stay in their rotated basis
    bool estimated;                     // quantized with an estimate of its columns' importance
    bool dithered;                      // see write/encode/dither.h
    uint8_t flags;                      // bits of tg_entry_flag
    const tg_imatrix_entry *importance; // NULL, or usable and of the right size for the tensor

    // For int8 or fp8 codes whose scales are another tensor; otherwise all zero.
    uint64_t scale_span; // the number of consecutive values that share a scale
    uint32_t rotation;   // the ConvRot group size of the codes, or 0
    bool keeps_codes;    // wherever the source has such codes with one scale for a whole span
} tg_entry;

#endif
