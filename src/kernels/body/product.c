// Adding the product of two matrices, as merging an adapter does.
#include "kernels/body/body.h"

enum {
    // Two vectors of sums for each row, two of the panel and one factor fill AVX2's registers.
    TILE_ROWS = 6,
    // With no more rows than this, two panels are taken at once.
    FEW_ROWS = 2,
};

_Static_assert(TG_PANEL_COLUMNS == 2 * LANES, "a panel's row is two vectors");

// `rows` rows of the columns of one panel.
typedef struct {
    float *values;
    size_t stride;
    const float *left;
    const uint8_t *panel;
    tg_type type; // of the panel; a constant wherever a tile is used
    size_t rank;
    float factor;
} tile;

INLINE size_t width_of(tg_type type) {
    return type == TG_F32 ? sizeof(float) : sizeof(uint16_t);
}

INLINE f32x8 load_from_panel(tile t, size_t position) {
    const uint8_t *stored = t.panel + position * width_of(t.type);
    return t.type == TG_F32   ? f_load(stored)
           : t.type == TG_F16 ? f_from_f16(u16_load(stored))
                              : f_from_bf16(u16_load(stored));
}

INLINE void add_rows(tile t, size_t rows) {
    f32x8 low[TILE_ROWS], high[TILE_ROWS];
    for (size_t row = 0; row < rows; row++) {
        low[row] = high[row] = f_splat(0);
        __builtin_prefetch(t.values + row * t.stride + TG_PANEL_COLUMNS - 1, 1);
    }
    for (size_t i = 0; i < t.rank; i++) {
        f32x8 right_low = load_from_panel(t, i * TG_PANEL_COLUMNS);
        f32x8 right_high = load_from_panel(t, i * TG_PANEL_COLUMNS + LANES);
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

// The sums of few rows and one panel are too few to hide the latency of each.
INLINE void add_two_panels(tile t, size_t rows) {
    f32x8 sums[4][FEW_ROWS];
    for (size_t part = 0; part < 4; part++)
        for (size_t row = 0; row < rows; row++)
            sums[part][row] = f_splat(0);
    for (size_t i = 0; i < t.rank; i++)
        for (size_t part = 0; part < 4; part++) {
            f32x8 right =
                load_from_panel(t, (part / 2 * t.rank + i) * TG_PANEL_COLUMNS + part % 2 * LANES);
            for (size_t row = 0; row < rows; row++)
                sums[part][row] = f_fma(f_splat(t.left[row * t.rank + i]), right, sums[part][row]);
        }
    for (size_t part = 0; part < 4; part++)
        for (size_t row = 0; row < rows; row++) {
            float *values = t.values + row * t.stride + part * LANES;
            f_store(values, f_fma(sums[part][row], f_splat(t.factor), f_load(values)));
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
        add_rows((tile){whole, 0, t.left + row * t.rank, t.panel, t.type, t.rank, t.factor}, 1);
        memcpy(values, whole + skipped, width * sizeof(float));
    }
}

INLINE void add_product(tg_type type, const tg_product *product, float factor, float *values,
                        size_t stride) {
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
        const uint8_t *panel =
            (const uint8_t *)product->panels + (column - skipped) * rank * width_of(type);
        float *columns = values + done;
        tile top = {columns, stride, product->left, panel, type, rank, factor};
        if (width < TG_PANEL_COLUMNS) {
            add_part_of_panel(top, rows, skipped, width);
        } else if (rows <= FEW_ROWS && product->columns - done >= 2 * width) {
            if (rows == 1)
                add_two_panels(top, 1);
            else
                add_two_panels(top, FEW_ROWS);
            width *= 2;
        } else {
            for (size_t i = 0, row = 0; i < tiles; row += height + (i < taller), i++)
                add_tile((tile){top.values + row * stride, stride, top.left + row * rank, panel,
                                type, rank, factor},
                         height + (i < taller));
        }
    }
}

void KERNEL(add_product)(const tg_product *product, float factor, float *values, size_t stride) {
    if (product->panel_type == TG_F16)
        add_product(TG_F16, product, factor, values, stride);
    else if (product->panel_type == TG_BF16)
        add_product(TG_BF16, product, factor, values, stride);
    else
        add_product(TG_F32, product, factor, values, stride);
}
