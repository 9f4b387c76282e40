// Quantizes f32 values into ggml blocks.
#include "base/bytes.h"
#include "write/encode/encoder.h"

#include <string.h>

// Gives each value its column's importance. Each expert of a stack has its own.
static bool spread_importance(const tg_entry *entry, uint64_t first, size_t count, float *weights,
                              tg_error *err) {
    const tg_shape *shape = &entry->tensor->shape;
    uint64_t listed = entry->importance->count;
    bool stacked = shape->rank == 3 && listed == shape->extents[0] * shape->extents[2];
    uint64_t experts = stacked ? shape->extents[0] : 1;
    uint64_t columns = listed / experts, expert_values = tg_shape_count(shape) / experts;
    for (size_t done = 0, length; done < count; done += length) {
        uint64_t at = first + done, column = at % columns;
        length = (size_t)tg_min(columns - column, count - done);
        if (done >= columns && at % expert_values >= columns)
            memcpy(weights + done, weights + done - columns, length * sizeof *weights);
        else if (!tg_imatrix_read(entry->importance, at / expert_values * columns + column, length,
                                  weights + done, err))
            return false;
    }
    return true;
}

static void spread_estimate(const tg_entry_chunk *chunk, float *weights) {
    uint64_t columns = tg_shape_row_length(&chunk->entry->tensor->shape);
    for (size_t done = 0, length; done < chunk->count; done += length) {
        uint64_t column = (chunk->first + done) % columns;
        length = (size_t)tg_min(columns - column, chunk->count - done);
        memcpy(weights + done, chunk->estimate + column, length * sizeof *weights);
    }
}

static bool encode(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err) {
    const tg_workspace *w = chunk->workspace;
    const tg_entry *entry = chunk->entry;
    if (chunk->estimate)
        spread_estimate(chunk, w->importance);
    if (entry->importance &&
        !spread_importance(entry, chunk->first, chunk->count, w->importance, err))
        return false;
    w->kernels->encode[entry->type](w->values, w->stored, chunk->count, w->encoding.effort,
                                    entry->importance || chunk->estimate ? w->importance : NULL);
    *encoded = tg_chunk_bytes(chunk, w->stored);
    return true;
}

const tg_encoder tg_block_encoder = {
    .action = "quantize", .rounds = true, .read = tg_chunk_decode, .encode = encode};
