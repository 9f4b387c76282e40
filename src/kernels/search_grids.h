// The grids that each block type's search tries, at each effort. A grid is a candidate scale for a
// sub-block, with a minimum if the type has one. The search tries the initial grids, which are
// placed relative to the sub-block's extreme values, and then neighbours of the best one.
#ifndef TG_KERNELS_SEARCH_GRIDS_H
#define TG_KERNELS_SEARCH_GRIDS_H

enum {
    TG_MAX_GRIDS = 32,
    TG_MAX_NEIGHBOURS = 16
};

// An initial grid for a type with a minimum. It maps a sub-block's smallest value to code `low`,
// and its largest to the top code plus `high`. A grid is cheaper to try if it needs no clipping,
// which is when low > -0.5 and high < 0.5.
typedef struct {
    float low, high;
} tg_grid_range;

// A neighbour of the best grid so far: how many steps to move its scale and its minimum. Positive
// numbers widen the grid.
typedef struct {
    float scale, min;
} tg_grid_neighbour;

// Grids are tried in pairs, so the numbers of initial grids and of neighbours must be even.
typedef struct {
    int range_count, neighbour_count;
    int super_block_trials; // how many other values to try for d, and as many for dmin
    tg_grid_range ranges[TG_MAX_GRIDS];
    tg_grid_neighbour neighbours[TG_MAX_NEIGHBOURS];
} tg_affine_grids;

typedef struct {
    int peak_level_count, neighbour_count, super_block_trials;
    // The initial grids: the level to which each maps a sub-block's value of largest magnitude.
    float peak_levels[TG_MAX_GRIDS];
    float neighbours[TG_MAX_NEIGHBOURS]; // steps by which to move the best scale so far
} tg_symmetric_grids;

// Each is indexed by tg_effort.
extern const tg_affine_grids tg_q4_1_grids[], tg_q5_1_grids[], tg_q4_k_grids[], tg_q5_k_grids[],
    tg_q2_k_grids[];
extern const tg_symmetric_grids tg_q8_0_grids[], tg_q4_0_grids[], tg_q5_0_grids[], tg_q6_k_grids[],
    tg_q3_k_grids[], tg_iq4_nl_grids[], tg_iq4_xs_grids[];

#endif
