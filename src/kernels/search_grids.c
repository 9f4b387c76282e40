// The grids were tuned on the weights of real models and on synthetic ones of many shapes;
// tools/quality/benchmark_quantizers.py shows what a change does. Q8_0, Q5_1, Q5_0, Q4_1 and Q4_0
// have no entry for a level at which they round without a search.
#include "kernels/search_grids.h"

// clang-format off
const tg_symmetric_grids tg_q8_0_grids[] = {
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 4,
        .peak_levels = {127.45F, 126.9F, 125.99F, 124.98F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 8, .neighbour_count = 2,
        .peak_levels = {127.3F, 126.88F, 126.2F, 125.87F, 125, 124.21F, 123.76F, 123.03F},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q5_1_grids[] = {
    [TG_SEARCH_NORMAL] = {
        .pair_count = 2, .refits = true,
        .pairs = {{1, {-0.15F, 0.13F}}, {-14, {-0.38F, 0.37F}}},
    },
    [TG_SEARCH_WEIGHTED] = {
        .pair_count = 6, .refits = true,
        .pairs = {{5, {-0.09F, 0.11F}}, {-16, {-0.35F, 0.35F}}, {-31, {0.16F, 0.89F}},
                  {6, {-0.28F, 0.29F}}, {-8, {0.02F, 0.49F}}, {16, {-0.44F, 0.47F}}},
    },
    [TG_SEARCH_BEST] = {
        .pair_count = 9, .neighbour_count = 1, .refits = true,
        .pairs = {{4, {-0.1F, 0.11F}}, {-18, {-0.34F, 0.49F}}, {-30, {0.12F, 0.89F}},
                  {3, {-0.26F, 0.36F}}, {-16, {-0.85F, 0.35F}}, {-44, {-0.7F, -0.31F}},
                  {-8, {-0.55F, -0.07F}}, {-55, {-0.94F, -0.59F}}, {15, {-0.36F, 0.3F}}},
        .neighbours = {{0, {0, 1}}},
    },
};

const tg_symmetric_grids tg_q5_0_grids[] = {
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-16.37F, -15.9F, -15.28F, -14.9F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 10,
        .peak_levels = {-18.53F, -16.91F, -16.56F, -16.28F, -16, -15.68F, -15.19F, -14.85F, -14.06F,
                        -13.02F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 14, .neighbour_count = 2,
        .peak_levels = {-16.37F, -15.9F, -15.28F, -14.9F, -17, -16.65F, -16.15F, -15.6F, -14.4F,
                        -13.9F, 15.4F, 14.9F, -18.5F, -13},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q4_1_grids[] = {
    [TG_SEARCH_NORMAL] = {
        .pair_count = 2, .refits = true,
        .pairs = {{4, {-0.28F, -0.07F}}, {3, {0.11F, 0.31F}}},
    },
    [TG_SEARCH_WEIGHTED] = {
        .pair_count = 5, .refits = true,
        .pairs = {{-1, {-0.31F, -0.05F}}, {0, {0.12F, 0.28F}}, {-14, {-0.33F, 0.41F}},
                  {12, {-0.1F, 0.1F}}, {15, {-0.4F, 0.39F}}},
    },
    [TG_SEARCH_BEST] = {
        .pair_count = 8, .neighbour_count = 1, .refits = true,
        .pairs = {{-1, {-0.32F, -0.11F}}, {1, {0.1F, 0.31F}}, {-13, {-0.39F, 0.46F}},
                  {9, {-0.13F, 0.06F}}, {-14, {0.25F, 0.73F}}, {-29, {-0.83F, -0.11F}},
                  {22, {-0.69F, 0.51F}}, {15, {-0.36F, 0.28F}}},
        .neighbours = {{0, {0, 1}}},
    },
};

const tg_symmetric_grids tg_q4_0_grids[] = {
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-8.37F, -7.9F, -7.33F, -6.98F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 10,
        .peak_levels = {-9.88F, -8.81F, 8.56F, -8.47F, -8.2F, -7.94F, -7.73F, -7.23F, -6.8F,
                        -6.07F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 14, .neighbour_count = 2,
        .peak_levels = {-8.37F, -7.9F, -7.33F, -6.98F, -9, -8.7F, -8.15F, -7.65F, -6.6F, -6.1F,
                        7.4F, 6.9F, -9.9F, 8.56F},
        .neighbours = {-1, 1},
    },
};

const tg_symmetric_grids tg_q6_k_grids[] = {
    [TG_SEARCH_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-32.08F, -31.11F},
    },
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-32.26F, -31.86F, -31.06F, -30.03F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 10,
        .peak_levels = {-34.95F, -33.22F, -32.38F, -31.88F, -31.26F, -30.83F, -30.04F, -28.99F,
                        -27.92F, -27.02F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 18, .neighbour_count = 4, .super_block_trials = 4,
        .peak_levels = {-32.26F, -31.86F, -31.06F, -30.03F, -33, -32.6F, -32.05F, -31.6F, -31.3F,
                        -30.7F, -30.4F, -29.6F, -29.2F, -28.7F, 31.3F, 30.8F, -35, -27.5F},
        .neighbours = {-1, 1, -2, 2},
    },
};

const tg_affine_grids tg_q5_k_grids[] = {
    [TG_SEARCH_FAST] = {
        .pair_count = 1,
        .pairs = {{2, {-0.16F, 0.21F}}},
    },
    [TG_SEARCH_NORMAL] = {
        .pair_count = 3,
        .pairs = {{1, {-0.09F, 0.08F}}, {-15, {-0.41F, 0.39F}}, {3, {-0.28F, 0.28F}}},
    },
    [TG_SEARCH_WEIGHTED] = {
        .pair_count = 6,
        .pairs = {{2, {-0.09F, 0.06F}}, {-15, {-0.42F, 0.38F}}, {-29, {0.09F, 0.94F}},
                  {2, {-0.3F, 0.31F}}, {-47, {-1.43F, -0.67F}}, {18, {-0.4F, 0.41F}}},
    },
    [TG_SEARCH_BEST] = {
        .pair_count = 12, .neighbour_count = 4, .trial_count = 8, .refits = true,
        .pairs = {{4, {-0.1F, 0.11F}}, {-18, {-0.34F, 0.48F}}, {-32, {0.06F, 0.89F}},
                  {3, {-0.35F, 0.33F}}, {-14, {-0.51F, 0.61F}}, {-43, {-0.6F, -0.37F}},
                  {-4, {-0.18F, 0.03F}}, {-56, {-0.21F, 0.37F}}, {-22, {-0.87F, 0.26F}},
                  {16, {-0.36F, 0.22F}}, {-8, {-0.88F, -0.72F}}, {30, {-0.53F, 0.53F}}},
        .neighbours = {{0, {-1, 1}}, {1, {0, 1}}, {-1, {0, -1}}, {0, {0, 1}}},
        .trials = {{0, 1}, {0, 2}, {0, 3}, {1, 0}, {1, 2}, {2, 0}, {2, 1}, {3, 3}},
    },
};

const tg_affine_grids tg_q4_k_grids[] = {
    [TG_SEARCH_FAST] = {
        .pair_count = 1,
        .pairs = {{3, {-0.19F, 0.19F}}},
    },
    [TG_SEARCH_NORMAL] = {
        .pair_count = 3,
        .pairs = {{4, {-0.26F, -0.07F}}, {4, {0.12F, 0.32F}}, {-14, {-0.39F, 0.42F}}},
    },
    [TG_SEARCH_WEIGHTED] = {
        .pair_count = 6,
        .pairs = {{1, {-0.31F, -0.09F}}, {1, {0.1F, 0.35F}}, {-14, {-0.38F, 0.43F}},
                  {11, {-0.11F, 0.14F}}, {-29, {-1.1F, -0.83F}}, {19, {-0.43F, 0.49F}}},
    },
    [TG_SEARCH_BEST] = {
        .pair_count = 12, .neighbour_count = 4, .trial_count = 8, .refits = true,
        .pairs = {{2, {-0.39F, -0.08F}}, {2, {0.12F, 0.37F}}, {-14, {-0.47F, 0.45F}},
                  {10, {-0.17F, 0.06F}}, {-14, {0.23F, 0.69F}}, {-30, {-0.89F, -0.13F}},
                  {-4, {-0.18F, 0.03F}}, {-44, {-0.19F, 0.47F}}, {20, {-0.66F, 0.46F}},
                  {9, {-0.31F, 0.2F}}, {-1, {-0.66F, -0.29F}}, {29, {-0.23F, 0.2F}}},
        .neighbours = {{0, {-1, 1}}, {1, {0, 1}}, {-1, {0, -1}}, {0, {0, 1}}},
        .trials = {{0, 1}, {0, 2}, {0, 3}, {1, 0}, {1, 2}, {2, 0}, {2, 1}, {3, 3}},
    },
};

const tg_symmetric_grids tg_q3_k_grids[] = {
    [TG_SEARCH_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-4.12F, -3.22F},
    },
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 4,
        .peak_levels = {-4.39F, -3.9F, -3.33F, -3.02F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 10,
        .peak_levels = {-7.29F, 5.6F, -5.42F, -4.7F, -4.41F, 4.27F, -4.16F, -3.91F, -3.66F, -3.13F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 14, .neighbour_count = 2, .super_block_trials = 4,
        .peak_levels = {-4.39F, -3.9F, -3.33F, -3.02F, -5, -4.65F, -4.15F, -3.6F, 3.4F, 2.9F, -7.3F,
                        5.6F, -5.42F, 4.27F},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_q2_k_grids[] = {
    [TG_SEARCH_FAST] = {
        .pair_count = 1, .refits = true,
        .pairs = {{8, {-0.15F, 0.16F}}},
    },
    [TG_SEARCH_NORMAL] = {
        .pair_count = 2, .refits = true,
        .pairs = {{8, {-0.09F, 0.09F}}, {7, {-0.26F, 0.26F}}},
    },
    [TG_SEARCH_WEIGHTED] = {
        .pair_count = 4, .refits = true,
        .pairs = {{7, {-0.05F, 0.12F}}, {6, {-0.27F, 0.29F}}, {23, {-0.75F, 0.57F}},
                  {2, {-0.74F, 0.92F}}},
    },
    [TG_SEARCH_BEST] = {
        .pair_count = 6, .neighbour_count = 3, .trial_count = 8, .refits = true,
        .pairs = {{7, {-0.06F, 0.09F}}, {6, {-0.26F, 0.29F}}, {-13, {-0.49F, 0.21F}},
                  {12, {-0.1F, 0}}, {23, {-0.31F, 0.25F}}, {9, {-0.56F, 0.57F}}},
        .neighbours = {{0, {-1, 1}}, {1, {0, 1}}, {-1, {0, -1}}},
        .trials = {{0, 1}, {0, 2}, {0, 3}, {1, 0}, {1, 2}, {2, 0}, {2, 1}, {3, 3}},
    },
};

const tg_symmetric_grids tg_iq4_nl_grids[] = {
    [TG_SEARCH_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-128, 114.08F},
    },
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 8,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 14,
        .peak_levels = {-148.8F, 148, -137.3F, -131.2F, 130.6F, -126.2F, 121, -120.6F, 115.3F,
                        111.6F, -109.9F, 105.9F, -102.9F, 91.1F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 24, .neighbour_count = 2,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F, -152, -144,
                        -134, -128, -122, -114, -108, -102, 93, 99, 108, 113, 118, 126, 133, 140},
        .neighbours = {-1, 1},
    },
};

const tg_symmetric_grids tg_iq4_xs_grids[] = {
    [TG_SEARCH_FAST] = {
        .peak_level_count = 2,
        .peak_levels = {-128, 114.08F},
    },
    [TG_SEARCH_NORMAL] = {
        .peak_level_count = 8,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F},
    },
    [TG_SEARCH_WEIGHTED] = {
        .peak_level_count = 14,
        .peak_levels = {-150.2F, 148, -137.3F, 130.7F, -130.3F, -126, 120.8F, -120.3F, 114.6F,
                        -111.1F, 109.5F, 104.8F, -103.6F, 90.5F},
    },
    [TG_SEARCH_BEST] = {
        .peak_level_count = 24, .neighbour_count = 2, .super_block_trials = 4,
        .peak_levels = {-137, -130.5F, -125.6F, -120.6F, 105.9F, 110.9F, 115, 121.4F, -152, -144,
                        -134, -128, -122, -114, -108, -102, 93, 99, 108, 113, 118, 126, 133, 140},
        .neighbours = {-1, 1},
    },
};

const tg_affine_grids tg_all_positive_grids = {
    .neighbour_count = 2, .trial_count = 1,
    .neighbours = {{1, {0, 0}}, {-1, {0, 0}}},
    .trials = {{4, 0}},
};
// clang-format on
