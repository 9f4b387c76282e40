// The grids were tuned on the weights of real models and on synthetic ones of many shapes;
// tools/benchmark_quantizers.py shows what a change does. Q8_0, Q5_1, Q5_0, Q4_1 and Q4_0 have no
// entry for an effort at which they round without a search.
#include "kernels/search_grids.h"

#include "kernels/kernels.h"

// clang-format off
const tg_symmetric_grids tg_q8_0_grids[] = {
    [TG_EFFORT_BEST] = {
        .peak_level_count = 8, .neighbour_count = 2,
        .peak_levels = {127.3F, 126.88F, 126.2F, 125.87F, 125, 124.21F, 123.76F, 123.03F},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q5_1_grids[] = {
    [TG_EFFORT_NORMAL] = {
        .range_count = 4,
        .ranges = {{-0.18F, -0.1F}, {0.05F, 0.21F}, {0.99F, 0.07F}, {0.06F, -1.86F}},
    },
    [TG_EFFORT_BEST] = {
        .range_count = 12, .neighbour_count = 2,
        .ranges = {{-0.18F, -0.1F}, {0.05F, 0.21F}, {0.99F, 0.07F}, {0.06F, -1.86F}, {0.6F, -0.6F},
                   {0.01F, 0.43F}, {-0.58F, -0.94F}, {1.24F, 0.1F}, {0.65F, -1.27F},
                   {0.06F, -0.24F}, {-0.53F, -1.61F}, {1.28F, -0.57F}},
        .neighbours = {{0, 0}, {1, 1}},
    },
};

const tg_symmetric_grids tg_q5_0_grids[] = {
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-16.37F, -15.9F, -15.28F, -14.9F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 12, .neighbour_count = 2,
        .peak_levels = {-16.37F, -15.9F, -15.28F, -14.9F, -17, -16.65F, -16.15F, -15.6F, -14.4F,
                        -13.9F, 15.4F, 14.9F},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q4_1_grids[] = {
    [TG_EFFORT_NORMAL] = {
        .range_count = 2,
        .ranges = {{-0.2F, -0.1F}, {0.1F, 0.25F}},
    },
    [TG_EFFORT_BEST] = {
        .range_count = 10,
        .ranges = {{-0.2F, -0.1F}, {0.1F, 0.25F}, {-0.45F, 0.07F}, {1.25F, -0.1F}, {-0.36F, -0.72F},
                   {0.18F, -0.18F}, {-0.21F, 0.76F}, {-1.37F, 0.13F}, {-0.83F, 0.5F},
                   {0.63F, -0.64F}},
    },
};

const tg_symmetric_grids tg_q4_0_grids[] = {
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-8.37F, -7.9F, -7.33F, -6.98F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 12, .neighbour_count = 2,
        .peak_levels = {-8.37F, -7.9F, -7.33F, -6.98F, -9, -8.7F, -8.15F, -7.65F, -6.6F, -6.1F,
                        7.4F, 6.9F},
        .neighbours = {-1, 1},
    },
};

const tg_symmetric_grids tg_q6_k_grids[] = {
    [TG_EFFORT_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-32.08F, -31.11F},
    },
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-32.26F, -31.86F, -31.06F, -30.03F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 16, .neighbour_count = 4, .super_block_trials = 4,
        .peak_levels = {-32.26F, -31.86F, -31.06F, -30.03F, -33, -32.6F, -32.05F, -31.6F, -31.3F,
                        -30.7F, -30.4F, -29.6F, -29.2F, -28.7F, 31.3F, 30.8F},
        .neighbours = {-1, 1, -2, 2},
    },
};

const tg_affine_grids tg_q5_k_grids[] = {
    [TG_EFFORT_FAST] = {
        .range_count = 2,
        .ranges = {{-0.28F, -0.23F}, {0, 0.25F}},
    },
    [TG_EFFORT_NORMAL] = {
        .range_count = 6,
        .ranges = {{0.06F, -0.36F}, {0.02F, 0.13F}, {-0.2F, -0.89F}, {0.2F, 0.33F}, {1.07F, 0.05F},
                   {-0.36F, 0}},
    },
    [TG_EFFORT_BEST] = {
        .range_count = 24, .neighbour_count = 8, .super_block_trials = 4,
        .ranges = {{0.06F, -0.36F}, {0.02F, 0.13F}, {-0.2F, -0.89F}, {0.2F, 0.33F}, {1.07F, 0.05F},
                   {-0.36F, 0}, {0.6F, -0.6F}, {-0.09F, 0.6F}, {-0.77F, -0.99F}, {1.34F, 0.21F},
                   {0.65F, -1.38F}, {-0.03F, -0.18F}, {-0.72F, -1.77F}, {1.4F, -0.57F},
                   {0.71F, 0.64F}, {0.02F, -0.96F}, {-0.66F, 0.24F}, {1.45F, -1.35F},
                   {0.76F, -0.15F}, {0.08F, -1.74F}, {-0.61F, -0.54F}, {1.5F, 0.67F},
                   {0.82F, -0.93F}, {0.13F, 0.28F}},
        .neighbours = {{0, 0}, {1, 0}, {-1, 0}, {1, 1}, {-1, -1}, {0, 1}, {0, -1}, {0, 0}},
    },
};

const tg_affine_grids tg_q4_k_grids[] = {
    [TG_EFFORT_FAST] = {
        .range_count = 2,
        .ranges = {{-0.23F, -0.08F}, {0.04F, 0.27F}},
    },
    [TG_EFFORT_NORMAL] = {
        .range_count = 6,
        .ranges = {{-0.37F, -0.18F}, {0.02F, 0.24F}, {0.15F, -0.2F}, {0.19F, 0.49F}, {0.91F, 0.17F},
                   {-0.24F, 0.1F}},
    },
    [TG_EFFORT_BEST] = {
        .range_count = 24, .neighbour_count = 8, .super_block_trials = 4,
        .ranges = {{-0.37F, -0.18F}, {0.02F, 0.24F}, {0.15F, -0.2F}, {0.19F, 0.49F}, {0.91F, 0.17F},
                   {-0.24F, 0.1F}, {0.25F, -0.25F}, {-0.26F, 0.65F}, {-0.78F, -0.54F},
                   {0.81F, 0.36F}, {0.29F, -0.84F}, {-0.22F, 0.07F}, {-0.74F, -1.13F},
                   {0.85F, -0.23F}, {0.33F, 0.68F}, {-0.18F, -0.52F}, {-0.7F, 0.38F},
                   {0.89F, -0.81F}, {0.37F, 0.09F}, {-0.14F, -1.11F}, {-0.66F, -0.2F},
                   {0.93F, 0.7F}, {0.41F, -0.5F}, {-0.1F, 0.41F}},
        .neighbours = {{0, 0}, {1, 0}, {-1, 0}, {1, 1}, {-1, -1}, {0, 1}, {0, -1}, {0, 0}},
    },
};

const tg_symmetric_grids tg_q3_k_grids[] = {
    [TG_EFFORT_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-4.12F, -3.22F},
    },
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-4.39F, -3.9F, -3.33F, -3.02F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 10, .neighbour_count = 2, .super_block_trials = 4,
        .peak_levels = {-4.39F, -3.9F, -3.33F, -3.02F, -5, -4.65F, -4.15F, -3.6F, 3.4F, 2.9F},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q2_k_grids[] = {
    [TG_EFFORT_FAST] = {
        .range_count = 2,
        .ranges = {{-0.23F, -0.08F}, {-0.04F, 0.28F}},
    },
    [TG_EFFORT_NORMAL] = {
        .range_count = 4,
        .ranges = {{-0.31F, 0.19F}, {-0.26F, 0.49F}, {0.06F, 0.49F}, {-0.49F, 0}},
    },
    [TG_EFFORT_BEST] = {
        .range_count = 12, .neighbour_count = 6, .super_block_trials = 4,
        .ranges = {{-0.31F, 0.19F}, {-0.26F, 0.49F}, {0.06F, 0.49F}, {-0.49F, 0}, {-0.2F, 0.2F},
                   {-0.49F, 0.72F}, {-0.79F, 0.03F}, {0.12F, 0.55F}, {-0.18F, -0.14F},
                   {-0.47F, 0.38F}, {-0.76F, -0.3F}, {0.14F, 0.21F}},
        .neighbours = {{0, 0}, {1, 0}, {-1, 0}, {1, 1}, {-1, -1}, {0, 1}},
    },
};

const tg_symmetric_grids tg_iq4_nl_grids[] = {
    [TG_EFFORT_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-128, 114.08F},
    },
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 8,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 24, .neighbour_count = 2,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F, -152, -144,
                        -134, -128, -122, -114, -108, -102, 93, 99, 108, 113, 118, 126, 133, 140},
        .neighbours = {-1, 1},
    },
};

const tg_symmetric_grids tg_iq4_xs_grids[] = {
    [TG_EFFORT_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-128, 114.08F},
    },
    [TG_EFFORT_NORMAL] = {
        .peak_level_count = 8,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F},
    },
    [TG_EFFORT_BEST] = {
        .peak_level_count = 24, .neighbour_count = 2, .super_block_trials = 4,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F, -152, -144,
                        -134, -128, -122, -114, -108, -102, 93, 99, 108, 113, 118, 126, 133, 140},
        .neighbours = {-1, 1},
    },
};
// clang-format on
