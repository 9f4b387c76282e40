// A thread's scratch memory for decoding, and the reading of stored floats, which all schemes use.
#ifndef TG_SCHEME_DECODER_H
#define TG_SCHEME_DECODER_H

#include "scheme/model.h"

enum {
    // Enough for TG_MAX_SPAN values of F64, or for the swizzled scales of a row of that length,
    // which take a little more.
    TG_SCRATCH_BYTES = TG_MAX_SPAN * 9,
    TG_SCRATCH_FACTORS = 3 * TG_MAX_SPAN,
};

// Nothing in it lasts from one span to the next. Only the pages that a scheme touches are resident.
struct tg_decoder {
    const tg_kernels *kernels;
    uint8_t *codes;   // TG_SCRATCH_BYTES for the weight as it is stored
    uint8_t *staging; // TG_SCRATCH_BYTES, which tg_read_floats overwrites
    float *factors;   // TG_SCRATCH_FACTORS for scales and offsets
};

// Decodes `count` values from `first` of a raw tensor whose bytes are of type `type`.
bool tg_read_floats(tg_decoder *decoder, const tg_raw_tensor *raw, tg_type type, uint64_t first,
                    size_t count, float *values, tg_error *err);

#endif
