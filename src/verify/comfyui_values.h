// Judging the values of the int8 and fp8 layers in ComfyUI's quantized safetensors.
#ifndef TG_VERIFY_COMFYUI_VALUES_H
#define TG_VERIFY_COMFYUI_VALUES_H

#include "read/quantized/model.h"
#include "verify/difference.h"

// Judges `count` values of `tensor` from `first`, in place of the judgement that
// tg_difference_measure made by the type alone. The error of such a layer follows from its scale,
// so each value is checked by itself. `source` and `file` are in the basis of the codes.
bool tg_judge_scaled(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first,
                     const float *source, const float *file, size_t count, bool adapted,
                     tg_difference *difference, tg_error *err);

#endif
