// Adding the product of two matrices, as merging an adapter does.
#include "kernels/body/body.h"

enum {
    // Two vectors of sums for each row, two of the panel and one factor fill AVX2's registers.
    TILE_ROWS = 6
};

_Static_assert(TG_PANEL_COLUMNS == 2 * LANES, "a panel's row is two vectors");

// `rows` rows of the columns of one panel.
typedef struct {
    float *values;
    size_t stride;
    const float *left, *panel;
    size_t rank;
    float factor;
} tile;

INLINE void add_rows(tile t, size_t rows) {
    f32x8 low[TILE_ROWS], high[TILE_ROWS];
    for (size_t row = 0; row < rows; row++) {
        low[row] = high[row] = f_splat(0);
        __builtin_prefetch(t.values + row * t.stride + TG_PANEL_COLUMNS - 1, 1);
    }
    for (size_t i = 0; i < t.rank; i++) {
        const float *right = t.panel + i * TG_PANEL_COLUMNS;
        f32x8 right_low = f_load(right), right_high = f_load(right + LANES);
        for (size_t row = 0; row < rows; row++) {
            f32x8 left = f_splat(t.left[row * t.rank + i]);
            low[row] = f_fma(left, right_low, low[row]);
            high[row] = f_fma(left, right_high, high[row]);
        }
    }
    f32x8 factor = f_splat(t.factor);
    for (size_t row = 0; row < rows; row++) {
        float *values = t.values + row * t.stride;
        f_store(values, f_fma(low[row], factor, f_load(values)));
        f_store(values + LANES, f_fma(high[row], factor, f_load(values + LANES)));
    }
}

// Each case has a constant number of rows, so that its sums stay in registers.
INLINE void add_tile(tile t, size_t rows) {
    switch (rows) {
    case 1:
        add_rows(t, 1);
        break;
    case 2:
        add_rows(t, 2);
        break;
    case 3:
        add_rows(t, 3);
        break;
    case 4:
        add_rows(t, 4);
        break;
    case 5:
        add_rows(t, 5);
        break;
    default:
        add_rows(t, TILE_ROWS);
    }
}

// Only `width` of the panel's columns, after the first `skipped`.
static void add_part_of_panel(tile t, size_t rows, size_t skipped, size_t width) {
    for (size_t row = 0; row < rows; row++) {
        float whole[TG_PANEL_COLUMNS] = {0};
        float *values = t.values + row * t.stride;
        memcpy(whole + skipped, values, width * sizeof(float));
        add_rows((tile){whole, 0, t.left + row * t.rank, t.panel, t.rank, t.factor}, 1);
        memcpy(values, whole + skipped, width * sizeof(float));
    }
}

void KERNEL(add_product)(const tg_product *product, float factor, float *values, size_t stride) {
    size_t rows = product->rows, rank = product->rank;
    if (rows == 0)
        return;
    // Tiles of even height, since one of few rows has too few sums to hide the latency of each.
    size_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS, height = rows / tiles, taller = rows % tiles;
    for (size_t done = 0, width; done < product->columns; done += width) {
        size_t column = product->first_column + done, skipped = column % TG_PANEL_COLUMNS;
        width = TG_PANEL_COLUMNS - skipped;
        if (width > product->columns - done)
            width = product->columns - done;
        const float *panel = product->panels + (column - skipped) * rank;
        if (width < TG_PANEL_COLUMNS) {
            add_part_of_panel((tile){values + done, stride, product->left, panel, rank, factor},
                              rows, skipped, width);
            continue;
        }
        for (size_t i = 0, row = 0; i < tiles; row += height + (i < taller), i++)
            add_tile((tile){values + row * stride + done, stride, product->left + row * rank, panel,
                            rank, factor},
                     height + (i < taller));
    }
}
