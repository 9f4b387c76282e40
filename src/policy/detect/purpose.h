// Whether a language model is meant for llama.cpp or as a text encoder, when the user has not said.
#ifndef TG_POLICY_DETECT_PURPOSE_H
#define TG_POLICY_DETECT_PURPOSE_H

#include "policy/outline/outline.h"
#include "policy/outline/request.h"

typedef enum {
    TG_FOR_DIFFUSION, // it is no language model, or it is plainly a text encoder
    TG_FOR_GENERATION,
    // It has the sizes of a known text encoder.
    TG_FOR_BOTH,     // and llama.cpp's file of it serves as one
    TG_FOR_EITHER,   // and each use needs a file of its own
    TG_FOR_ENCODING, // and togguf can write it only as that
} tg_purpose;

// Goes by the model's folder, or by the keys of its GGUF file. `request` must have a policy.
bool tg_find_purpose(const tg_model *model, const tg_request *request, tg_purpose *purpose,
                     tg_error *err);

#endif
