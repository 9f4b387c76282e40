// What can be told about a model of no known family.
#ifndef TG_POLICY_DETECT_UNKNOWN_H
#define TG_POLICY_DETECT_UNKNOWN_H

#include "read/quantized/model.h"

// Whether the model has a table of tokens and nothing of a denoiser.
bool tg_looks_like_text_encoder(const tg_model *model);

// Whether the name is that of a layer which takes a timestep.
bool tg_names_timestep_layer(const char *name);

#endif
