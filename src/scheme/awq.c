// ComfyUI's AWQ W4A16: (nibble - 8) * scale + zero, with both sidecars stored transposed.
#include "scheme/packed.h"

enum {
    DEFAULT_GROUP = 64
};

typedef struct {
    const tg_raw_tensor *scales, *zeros;
    uint64_t group;
} sidecars;

static bool join(tg_layer *layer, tg_error *err) {
    sidecars *awq = TG_NEW(layer->arena, sidecars, 1, err);
    if (!awq || !tg_layer_unpack(layer, 4, err))
        return false;
    layer->tensor->format = "awq";
    layer->tensor->scheme_state = awq;
    awq->group = tg_layer_group_size(layer, DEFAULT_GROUP, err);
    if (!awq->group)
        return false;
    awq->scales = tg_layer_require_groups(layer, "weight_scale", awq->group, TG_TRANSPOSED,
                                          TG_TYPE_NONE, err);
    if (!awq->scales)
        return false;
    awq->zeros = tg_layer_require_groups(layer, "weight_zeros", awq->group, TG_TRANSPOSED,
                                         TG_TYPE_NONE, err);
    return awq->zeros != NULL;
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const sidecars *awq = span->tensor->scheme_state;
    if (!tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, tg_offset_binary_levels, values, err) ||
        !tg_read_groups(span, awq->scales, awq->group, TG_TRANSPOSED, TG_TYPE_NONE, err))
        return false;
    tg_scale_groups(span, awq->group, values);
    if (!tg_read_groups(span, awq->zeros, awq->group, TG_TRANSPOSED, TG_TYPE_NONE, err))
        return false;
    tg_offset_groups(span, awq->group, values);
    return true;
}

const tg_scheme tg_awq_scheme = {.join = join, .decode = decode};
