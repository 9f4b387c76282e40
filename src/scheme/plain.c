// Tensors that need no sidecars: floats, integers and ggml blocks.
#include "scheme/scheme.h"

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const tg_raw_tensor *raw = span->tensor->raw;
    return tg_read_floats(span->decoder, raw, raw->type, span->first, span->count, values, err);
}

const tg_scheme tg_plain_scheme = {.decode = decode};

tg_tensor tg_tensor_plain(const tg_raw_tensor *raw) {
    return (tg_tensor){.name = raw->name,
                       .shape = raw->shape,
                       .format = tg_type_of(raw->type)->lower_case_name,
                       .raw = raw,
                       .stored_bytes = tg_raw_size(raw),
                       .plain_type = raw->type,
                       .scheme = &tg_plain_scheme};
}
