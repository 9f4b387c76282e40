// The arranger for ComfyUI, stable-diffusion.cpp and diffusers.
#ifndef TG_POLICY_ARRANGE_DIFFUSION_DIFFUSION_H
#define TG_POLICY_ARRANGE_DIFFUSION_DIFFUSION_H

#include "policy/arrange/common/arrangement.h"

// Both follow tg_select_submodels. The second stops once the tensors have their names and shapes.
bool tg_arrange_for_diffusion(tg_arrangement *a);
bool tg_name_for_diffusion(tg_arrangement *a);

// trained_names.c: replaces llama.cpp's name for a tensor of a text encoder.
bool tg_restore_trained_name(tg_arrangement *a, tg_output_tensor *tensor);

// prediction.c: whether the tensor is a marker of the prediction mode that the submodel has twice.
bool tg_is_repeated_marker(const tg_arrangement *a, const tg_submodel *submodel,
                           const tg_tensor *source);
// Puts the markers of the source, or those that its scheduler calls for, where the runtimes look.
bool tg_place_prediction_markers(tg_arrangement *a);

#endif
