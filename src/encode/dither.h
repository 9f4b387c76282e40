// Keeping an adapter's change when the weights are rounded to the grid that they already lie on.
//
// Rounding to nearest undoes a change of under half a step. So each such change becomes either none
// or a whole step, with the chance that keeps its mean. The chances come from the value's position,
// and so are the same in every run.
#ifndef TG_ENCODE_DITHER_H
#define TG_ENCODE_DITHER_H

#include "encode/workspace.h"

// Whether an adapter changes the entry's values, and their source is no finer than the entry's
// type.
bool tg_entry_may_erase(const tg_entry *entry);

// `values` without the adapters. They last as long as `arena`.
bool tg_values_unmerged(tg_arena *arena, const tg_values *values, tg_values *unmerged,
                        tg_error *err);

// Changes the decoded values of a chunk.
bool tg_chunk_dither(const tg_entry_chunk *chunk, tg_error *err);

#endif
