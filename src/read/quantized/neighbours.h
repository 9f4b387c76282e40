// Finds, by structure, the quantized weight that an unclaimed tensor could be a scale or offset of.
#ifndef TG_READ_QUANTIZED_NEIGHBOURS_H
#define TG_READ_QUANTIZED_NEIGHBOURS_H

#include "read/quantized/scheme.h"

// For each raw tensor, that weight or NULL. The layers must be joined, and the model must still
// have a tensor for each raw one.
const tg_raw_tensor **tg_find_neighbouring_weights(tg_arena *arena, tg_layer blank, tg_error *err);

#endif
