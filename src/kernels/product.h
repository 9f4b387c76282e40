// The kernel that adds the product of two matrices.
#ifndef TG_KERNELS_PRODUCT_H
#define TG_KERNELS_PRODUCT_H

#include "kernels/kernels.h"

enum {
    TG_PANEL_COLUMNS = 16
};

// Some columns of the product of two matrices.
typedef struct {
    const float *left; // `rows` rows of `rank` values
    // The right matrix in panels of TG_PANEL_COLUMNS columns, each of which holds its `rank` rows
    // together. The last one is padded.
    const float *panels;
    size_t rank, rows, first_column, columns;
} tg_product;

// Adds `factor` times the product to rows of `values` that start `stride` apart. Each value's terms
// are summed in order, with fused multiply-adds.
typedef void tg_product_fn(const tg_product *product, float factor, float *values, size_t stride);

tg_product_fn tg_add_product_portable, tg_add_product_avx2, tg_add_product_neon;

static inline tg_product_fn *tg_product_kernel(const tg_kernels *kernels) {
#if defined(TG_HAS_AVX2_KERNELS)
    return kernels == tg_kernels_at(0) ? tg_add_product_portable : tg_add_product_avx2;
#elif defined(TG_HAS_NEON_KERNELS)
    return kernels == tg_kernels_at(0) ? tg_add_product_portable : tg_add_product_neon;
#else
    (void)kernels;
    return tg_add_product_portable;
#endif
}

#endif
