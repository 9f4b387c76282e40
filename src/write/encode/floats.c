// Encodes f32 values as F32, F16 or BF16.
#include "write/encode/encoder.h"

static bool encode(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err) {
    (void)err;
    const tg_workspace *w = chunk->workspace;
    tg_type type = chunk->entry->type;
    if (type != TG_F32)
        w->kernels->encode[type](w->values, w->stored, chunk->count, w->encoding.effort, NULL);
    *encoded = tg_chunk_bytes(chunk, type == TG_F32 ? (const void *)w->values : w->stored);
    return true;
}

const tg_encoder tg_float_encoder = {.read = tg_chunk_decode, .encode = encode};
