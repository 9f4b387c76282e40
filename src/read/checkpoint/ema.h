// Finding the exponential moving averages (EMA) that trainers keep beside a model's weights.
#ifndef TG_READ_CHECKPOINT_EMA_H
#define TG_READ_CHECKPOINT_EMA_H

#include "read/checkpoint/checkpoint.h"

// Sets `is_copy[i]` for each tensor that belongs to an EMA copy of others, and adds a note for each
// copy to the checkpoint.
bool tg_find_ema_copies(tg_arena *arena, tg_checkpoint *checkpoint, bool *is_copy, tg_error *err);

#endif
