// NVFP4: E2M1 codes, an E4M3 scale for each 16 of them, and an F32 scale for the layer.
#include "write/encode/comfyui/swizzle.h"

#include <float.h>
#include <math.h>

static size_t list(tg_type type, uint64_t rows, uint64_t columns, tg_stored_tensor *outputs) {
    (void)type;
    outputs[0] = (tg_stored_tensor){NULL, {2, {rows, columns / 2}}, TG_U8};
    outputs[1] = (tg_stored_tensor){"weight_scale",
                                    tg_swizzled_shape(rows, columns / TG_LEVEL_GROUP), TG_F8_E4M3};
    outputs[2] = (tg_stored_tensor){"weight_scale_2", {0}, TG_F32};
    return 3;
}

static bool encode(const tg_layer_rows *r, tg_error *err) {
    // A group may be best with its peak at the level 4 rather than 6, the layer's largest too.
    float scale = fmaxf(r->peak / (448 * 4), FLT_MIN);
    if (r->first_row == 0)
        memcpy(r->outputs[2], &scale, sizeof scale);
    r->kernels->scale(r->values, r->chunk->count, 1 / scale);
    tg_rounded rounded;
    if (!tg_chunk_round(r->chunk, r->format->levels, &rounded, err))
        return false;
    r->kernels->pack_codes(rounded.codes, r->chunk->count, 4, true, r->outputs[0]);
    tg_swizzle(r, rounded.scales, r->columns / TG_LEVEL_GROUP, r->outputs[1]);
    return true;
}

static const tg_levels levels = {
    .kind = TG_E2M1_LEVELS, .lowest = -6, .highest = 6, .scales = {{-1, 3}, {-1, 8}, {-3, 12}}};

const tg_layer_format tg_nvfp4_format = {"nvfp4", "", &levels, true, list, encode, NULL};
