// Judging the values of the layers in ComfyUI's formats.
#ifndef TG_VERIFY_COMFYUI_VALUES_H
#define TG_VERIFY_COMFYUI_VALUES_H

#include "read/quantized/model.h"
#include "verify/difference.h"

// Why values may not have their nearest codes.
typedef struct {
    bool adapted;  // an adapter's change may have been dithered
    bool fed_back; // see kernels/body/feedback.c
} tg_rounding;

// Judges `count` values of `tensor` from `first`, in place of the judgement that
// tg_difference_measure made by the type alone. The error of such a layer follows from its scales,
// so each value or group is checked by itself. `source` and `file` are in the basis of the codes.
bool tg_judge_scaled(tg_decoder *decoder, const tg_kernels *kernels, const tg_tensor *tensor,
                     uint64_t first, const float *source, const float *file, size_t count,
                     tg_rounding rounding, tg_difference *difference, tg_error *err);

#endif
