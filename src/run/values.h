// Reading an item's values through its pieces: across fusions, swaps and interleaved heads.
#ifndef TG_RUN_VALUES_H
#define TG_RUN_VALUES_H

#include "plan/plan.h"

// The longest stretch of one source tensor that holds the item's values from `first`, of at most
// `count` values.
tg_piece tg_item_stretch(const tg_item *item, uint64_t first, uint64_t count);

// Decodes `count` values, at most TG_MAX_SPAN, from `first`, a multiple of TG_MAX_SPAN or of the
// length of a row.
bool tg_item_decode(tg_decoder *decoder, const tg_item *item, uint64_t first, size_t count,
                    bool keep_rotation, float *values, tg_error *err);

// The bytes of source that hold the item's values.
uint64_t tg_item_source_bytes(const tg_item *item);

#endif
