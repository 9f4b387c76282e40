// Quantizes f32 values into ggml blocks.
#include "write/encode/encoder.h"

static bool encode(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err) {
    const tg_workspace *w = chunk->workspace;
    const tg_entry *entry = chunk->entry;
    float *weights = w->importance;
    if (!tg_importances_fill(chunk->importances, entry, chunk->first, chunk->count, &weights, err))
        return false;
    w->kernels->encode[entry->type](w->values, w->stored, chunk->count, w->encoding.effort,
                                    weights);
    *encoded = tg_chunk_bytes(chunk, w->stored);
    return true;
}

const tg_encoder tg_block_encoder = {.read = tg_chunk_decode, .encode = encode};
