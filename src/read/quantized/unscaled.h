// Telling codes that lack their scale from weights that were only cast to a narrow type. A scale
// spreads the codes over the whole range of their type, while real weights are mostly far below 1.
#ifndef TG_READ_QUANTIZED_UNSCALED_H
#define TG_READ_QUANTIZED_UNSCALED_H

#include "read/quantized/scheme.h"

// Judges from a sample of a plain tensor's values. A type that has no decoder gives false.
bool tg_looks_like_codes(tg_decoder *decoder, const tg_raw_tensor *raw, bool *codes, tg_error *err);

// Adds a warning if the model has fp8 weights that look like codes but have no scale.
bool tg_warn_of_unscaled_fp8(tg_layer blank, tg_error *err);

// Whether a block's matrix of 16-bit or wider floats holds int8 or fp8 codes, as after a cast that
// dropped their scales. It reads a sample from the value `first`.
bool tg_holds_widened_codes(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first,
                            bool *codes, tg_error *err);

#endif
