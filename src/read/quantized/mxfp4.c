// MXFP4 as ggufy writes it: E2M1 nibbles with a power of two for every 32, in plain row order.
#include "read/quantized/packed.h"

enum {
    GROUP = 32
};

static const tg_group_sidecar scales = {"weight_scale", TG_GROUP_SCALES, TG_BY_ROW, TG_F8_E8M0};

static bool join(tg_layer *layer, tg_error *err) {
    tg_group_values *groups = TG_NEW(layer->arena, tg_group_values, 1, err);
    layer->tensor->format = "mxfp4";
    layer->tensor->scheme_state = groups;
    layer->config.group_size = GROUP;
    return groups && tg_layer_unpack(layer, 4, err) && tg_layer_group_size(layer, GROUP, err) &&
           tg_layer_require_groups(layer, scales, GROUP, groups, err);
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    return tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, tg_e2m1_levels, values, err) &&
           tg_apply_groups(span, TG_GROUP_MULTIPLY, span->tensor->scheme_state, values, err);
}

const tg_scheme tg_mxfp4_scheme = {.join = join, .decode = decode};
