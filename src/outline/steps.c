#include "outline/steps.h"

#include "base/bytes.h"

static void add(const tg_step *step, uint64_t first, size_t count, float *values) {
    (void)first;
    float addend = step->addend;
    for (size_t i = 0; i < count; i++)
        values[i] += addend;
}

tg_step tg_step_add(float addend) {
    return (tg_step){.apply = add, .addend = addend};
}

// Both permutations transpose a head's rows, seen as a table: row i of the result comes from
// position i of that table when it is read column by column.
static void transpose_head(const tg_step *step, uint64_t table_rows, uint64_t *first,
                           uint64_t *count) {
    uint64_t row = *first / step->row_length, column = *first % step->row_length;
    uint64_t in_head = row % step->head_rows;
    uint64_t from = in_head % table_rows * (step->head_rows / table_rows) + in_head / table_rows;
    *first = (row - in_head + from) * step->row_length + column;
    *count = tg_min(*count, step->row_length - column);
}

static void locate_interleaved(const tg_step *step, uint64_t *first, uint64_t *count) {
    transpose_head(step, 2, first, count);
}

static void locate_deinterleaved(const tg_step *step, uint64_t *first, uint64_t *count) {
    transpose_head(step, step->head_rows / 2, first, count);
}

tg_step tg_step_interleave(const tg_shape *shape, uint64_t head_rows) {
    return (tg_step){.locate = locate_interleaved,
                     .row_length = shape->rank > 1 ? tg_shape_row_length(shape) : 1,
                     .head_rows = head_rows};
}

tg_step tg_step_deinterleave(const tg_shape *shape, uint64_t head_rows) {
    tg_step step = tg_step_interleave(shape, head_rows);
    step.locate = locate_deinterleaved;
    return step;
}
