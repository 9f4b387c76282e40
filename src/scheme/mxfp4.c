// MXFP4 as ggufy writes it: E2M1 nibbles with a power of two for every 32, in plain row order.
#include "scheme/packed.h"

enum {
    GROUP = 32
};

static bool join(tg_layer *layer, tg_error *err) {
    layer->tensor->format = "mxfp4";
    layer->config.group_size = GROUP;
    if (!tg_layer_unpack(layer, 4, err) || !tg_layer_group_size(layer, GROUP, err))
        return false;
    layer->tensor->scheme_state =
        tg_layer_require_groups(layer, "weight_scale", GROUP, TG_BY_ROW, TG_F8_E8M0, err);
    return layer->tensor->scheme_state != NULL;
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    if (!tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, tg_e2m1_levels, values, err) ||
        !tg_read_groups(span, span->tensor->scheme_state, GROUP, TG_BY_ROW, TG_F8_E8M0, err))
        return false;
    tg_scale_groups(span, GROUP, values);
    return true;
}

const tg_scheme tg_mxfp4_scheme = {.join = join, .decode = decode};
