// Tensors that need no sidecars: floats, integers and ggml blocks.
#include "base/bytes.h"
#include "read/quantized/scheme.h"

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const tg_raw_tensor *raw = span->tensor->raw;
    return tg_read_floats(span->decoder, raw, raw->type, span->first, span->count, values, err);
}

// Plain fp8 has the scale 1. Each block of Q8_0 starts with its own.
static bool shared_scale(const tg_span *span, float *scale, tg_error *err) {
    const tg_raw_tensor *raw = span->tensor->raw;
    *scale = 1;
    if (raw->type != TG_Q8_0)
        return true;
    uint8_t *blocks = span->decoder->codes;
    size_t size = (size_t)tg_type_bytes(TG_Q8_0, span->count);
    if (!tg_raw_read(raw, tg_type_bytes(TG_Q8_0, span->first), blocks, size, err))
        return false;
    uint64_t half = tg_load_le(blocks, 2);
    for (size_t at = 0; at < size && half != 0; at += tg_type_of(TG_Q8_0)->block_bytes)
        if (tg_load_le(blocks + at, 2) != half)
            half = 0;
    *scale = tg_f16_to_f32((uint16_t)half);
    return true;
}

const tg_scheme tg_plain_scheme = {.decode = decode, .shared_scale = shared_scale};

tg_tensor tg_tensor_plain(const tg_raw_tensor *raw) {
    return (tg_tensor){.name = raw->name,
                       .shape = raw->shape,
                       .format = tg_type_of(raw->type)->lower_case_name,
                       .raw = raw,
                       .stored_bytes = tg_raw_size(raw),
                       .plain_type = raw->type,
                       .scheme = &tg_plain_scheme};
}
