// ComfyUI's AWQ W4A16: (nibble - 8) * scale + zero, with both sidecars stored transposed.
#include "read/quantized/packed.h"

enum {
    DEFAULT_GROUP = 64
};

static const tg_group_sidecar scales = {"weight_scale", TG_GROUP_SCALES, TG_TRANSPOSED,
                                        TG_TYPE_NONE};
static const tg_group_sidecar zeros = {"weight_zeros", TG_GROUP_OFFSETS, TG_TRANSPOSED,
                                       TG_TYPE_NONE};

typedef struct {
    tg_group_values scales, zeros;
} sidecars;

static bool join(tg_layer *layer, tg_error *err) {
    sidecars *awq = TG_NEW(layer->arena, sidecars, 1, err);
    if (!awq || !tg_layer_unpack(layer, 4, err))
        return false;
    layer->tensor->format = "awq";
    layer->tensor->scheme_state = awq;
    uint64_t group = tg_layer_group_size(layer, DEFAULT_GROUP, err);
    return group && tg_layer_require_groups(layer, scales, group, &awq->scales, err) &&
           tg_layer_require_groups(layer, zeros, group, &awq->zeros, err);
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const sidecars *awq = span->tensor->scheme_state;
    return tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, NULL, values, err) &&
           tg_apply_groups(span, TG_GROUP_MULTIPLY, &awq->scales, values, err) &&
           tg_apply_groups(span, TG_GROUP_ADD, &awq->zeros, values, err);
}

const tg_scheme tg_awq_scheme = {.join = join, .decode = decode};
