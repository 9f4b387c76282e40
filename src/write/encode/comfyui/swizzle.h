// The order of NVFP4's and MXFP8's scales, which read/quantized/microscaled.c describes.
#ifndef TG_WRITE_ENCODE_COMFYUI_SWIZZLE_H
#define TG_WRITE_ENCODE_COMFYUI_SWIZZLE_H

#include "base/bytes.h"
#include "write/encode/comfyui/layer.h"

#include <string.h>

static inline tg_shape tg_swizzled_shape(uint64_t rows, uint64_t across) {
    return (tg_shape){2, {tg_round_up(rows, 128), tg_round_up(across, 4)}};
}

// Puts `across` scales for each of the rows in their places among those of the layer.
static inline void tg_swizzle(const tg_layer_rows *r, const uint8_t *scales, size_t across,
                              uint8_t *layer) {
    for (size_t row = r->first_row; row < r->first_row + r->rows; row++, scales += across) {
        uint8_t *tiles =
            layer + row / 128 * 128 * tg_round_up(across, 4) + row % 32 * 16 + row % 128 / 32 * 4;
        size_t i = 0;
        for (; i + 4 <= across; i += 4)
            memcpy(tiles + i * 128, scales + i, 4);
        if (i < across)
            memcpy(tiles + i * 128, scales + i, across - i);
    }
}

#endif
