// What the user asked of one output, with every file that the options name already read.
#ifndef TG_PLAN_REQUEST_H
#define TG_PLAN_REQUEST_H

#include "checkpoint/imatrix.h"
#include "family/family.h"
#include "scheme/model.h"

typedef enum {
    TG_RUNTIME_ANY,
    TG_RUNTIME_COMFYUI,
    TG_RUNTIME_SDCPP
} tg_runtime;
typedef enum {
    TG_ROTATION_AUTO,
    TG_ROTATION_KEEP,
    TG_ROTATION_UNDO
} tg_rotation_choice;

// Zeroed, it asks for every default.
typedef struct {
    const tg_mix *mix;
    uint64_t max_size; // 0, or the budget in bytes that stands in for `mix`
    size_t step;       // with a budget, which plan to make: see tg_plan_last_step
    const tg_mix *text_encoder_mix, *vae_mix;
    tg_type_rules tensor_types;
    const tg_policy *policy;
    const tg_model *like;
    const tg_model *donor;
    const tg_imatrix *imatrix;
    const char *component; // NULL for all, "denoiser", "text-encoder", "text-encoder:NAME", "vae"
    const char *arch;
    tg_runtime runtime;
    tg_rotation_choice rotation;
    bool safe_activations;
    bool safetensors; // the output is a safetensors file of plain floats and true shapes
    const char *name; // general.name
    tg_metadata set;  // applied last
} tg_request;

// Fills in what a finished GGUF file records of the request that made it, wherever `request` has
// the default, so that tg_outline_make on the file's source gives the file's tensors again. A file
// that needed a donor becomes the donor. `scratch` is for reading the built-in families.
bool tg_request_recall(tg_arena *scratch, tg_request *request, const tg_model *gguf, tg_error *err);

#endif
