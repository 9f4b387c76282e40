// MXFP8: E4M3 codes, and a power of two for each 32 of them.
#include "write/encode/comfyui/swizzle.h"

enum {
    GROUP = 32
};

// The scales are typed U8, as ComfyUI saves them, since older readers know no E8M0.
static size_t list(tg_type type, uint64_t rows, uint64_t columns, tg_stored_tensor *outputs) {
    (void)type;
    outputs[0] = (tg_stored_tensor){NULL, {2, {rows, columns}}, TG_F8_E4M3};
    outputs[1] =
        (tg_stored_tensor){"weight_scale", tg_swizzled_shape(rows, columns / GROUP), TG_U8};
    return 2;
}

static uint8_t *exponents_of(const tg_layer_rows *r) {
    return r->chunk->workspace->stored + TG_MAX_SPAN;
}

static bool encode(const tg_layer_rows *r, tg_error *err) {
    (void)err;
    r->kernels->round_mxfp8(r->values, r->outputs[0], exponents_of(r), r->chunk->count);
    tg_swizzle(r, exponents_of(r), r->columns / GROUP, r->outputs[1]);
    return true;
}

static void decode(const tg_layer_rows *r, float *values) {
    for (size_t at = 0; at < r->chunk->count; at += GROUP) {
        float scale;
        r->kernels->decode[TG_F8_E8M0](exponents_of(r) + at / GROUP, &scale, 1);
        r->kernels->decode_scaled(TG_F8_E4M3, (uint8_t *)r->outputs[0] + at, values + at, GROUP,
                                  scale);
    }
}

const tg_layer_format tg_mxfp8_format = {"mxfp8", "", NULL, false, list, encode, decode};
