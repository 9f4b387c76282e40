// Whether a language model is meant for llama.cpp or as a text encoder, when the user has not said.
#ifndef TG_POLICY_DETECT_PURPOSE_H
#define TG_POLICY_DETECT_PURPOSE_H

#include "policy/detect/description.h"
#include "policy/outline/request.h"

typedef enum {
    TG_FOR_DIFFUSION, // it is no language model, or it is plainly a text encoder
    TG_FOR_GENERATION,
    // It has the sizes of a known text encoder.
    TG_FOR_BOTH,     // and llama.cpp's file of it serves as one
    TG_FOR_EITHER,   // and each use needs a file of its own
    TG_FOR_ENCODING, // and togguf can write it only as that
} tg_purpose;

// Goes by the model's folder, or by the keys of its GGUF file.
bool tg_find_purpose(const tg_model *model, const tg_description *description,
                     const tg_request *request, tg_purpose *purpose, tg_error *err);

// Whether a model that is taken for a text encoder looks like one that generates text.
bool tg_is_plainly_language_model(const tg_model *model, bool has_config);

#endif
