// Which values each scale of an int8 or fp8 weight covers. Every layout is a grid of tiles: one
// tile, a tile per row, or tiles of some rows by some columns.
#ifndef TG_READ_QUANTIZED_TILES_H
#define TG_READ_QUANTIZED_TILES_H

#include "read/quantized/scheme.h"

// The last tile of each matrix, down and across, may be partial.
typedef struct {
    uint64_t rows, row_length; // of one matrix
    uint64_t tile_rows, tile_columns;
    uint64_t down, across; // the number of tiles in one matrix; `across` is at most TG_MAX_SPAN
} tg_tiles;

// Whether whole rows, or the whole weight, share each scale, so that no tile size is needed.
bool tg_scale_covers_rows(const tg_shape *scale, const tg_shape *weight);

// Fits a scale to the layer's weight, with the tile size of the layer's config if it has one.
// Fails if the scale does not fit, or if its shape leaves the tile size open.
bool tg_tiles_fit(const tg_layer *layer, const tg_raw_tensor *scale, tg_tiles *tiles,
                  tg_error *err);

// The row of scales that covers the value at a flat position.
static inline uint64_t tg_tiles_scale_row(const tg_tiles *tiles, uint64_t position) {
    uint64_t row = position / tiles->row_length;
    return row / tiles->rows * tiles->down + row % tiles->rows / tiles->tile_rows;
}

#endif
