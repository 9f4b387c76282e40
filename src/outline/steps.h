// The steps that can be applied to a tensor's values.
#ifndef TG_OUTLINE_STEPS_H
#define TG_OUTLINE_STEPS_H

#include "outline/values.h"

tg_step tg_step_add(float addend);

// Interleaves the two halves of each attention head, as llama.cpp does: within a head of
// `head_rows` rows, row 2i comes from row i, and row 2i + 1 from row head_rows / 2 + i. Each value
// of a vector counts as a row.
tg_step tg_step_interleave(const tg_shape *shape, uint64_t head_rows);
// The inverse.
tg_step tg_step_deinterleave(const tg_shape *shape, uint64_t head_rows);

#endif
