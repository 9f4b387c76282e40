// ConvRot W4A4: rotated weights as signed nibbles, with a scale for each row.
#include "read/quantized/packed.h"

static const tg_group_sidecar scales = {"weight_scale", TG_OUTER_SCALES, TG_BY_ROW, TG_TYPE_NONE};

static bool join(tg_layer *layer, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    tg_group_values *rows = TG_NEW(layer->arena, tg_group_values, 1, err);
    tensor->format = "w4a4-convrot";
    tensor->code_type = TG_I8;
    tensor->scheme_state = rows;
    bool ok =
        rows && tg_layer_unpack(layer, 4, err) &&
        tg_layer_require_groups(layer, scales, tg_shape_row_length(&tensor->shape), rows, err) &&
        tg_tensor_set_rotation(tensor, layer->config.rotation_group, err);
    tensor->layer_type = ok && rows->sidecar.type == TG_F32 ? TG_W4A4 : TG_TYPE_NONE;
    return ok;
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    static const float levels[16] = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    return tg_read_nibbles(span, TG_LOW_NIBBLE_FIRST, levels, values, err) &&
           tg_apply_groups(span, TG_GROUP_MULTIPLY, span->tensor->scheme_state, values, err);
}

static bool shared_scale(const tg_span *span, float *scale, tg_error *err) {
    return tg_shared_row_scale(span, span->tensor->scheme_state, scale, err);
}

const tg_scheme tg_w4a4_scheme = {.join = join, .decode = decode, .shared_scale = shared_scale};
