// The grids that each block type's search tries, at each level of effort. A grid is a candidate
// scale for a sub-block, with a minimum if the type has one. The search tries the initial grids,
// which are placed relative to the sub-block's extreme values, and then neighbours of the best one.
#ifndef TG_KERNELS_SEARCH_GRIDS_H
#define TG_KERNELS_SEARCH_GRIDS_H

#include "kernels/kernels.h"

typedef enum {
    TG_SEARCH_FAST,
    TG_SEARCH_NORMAL,
    TG_SEARCH_WEIGHTED, // the normal effort with importance
    TG_SEARCH_BEST
} tg_search_level;

// Importance widens the search: the fastest encoders would ignore it, and more grids gain more when
// the weights are uneven.
static inline tg_search_level tg_search_level_for(tg_effort effort, bool has_importance) {
    if (effort == TG_EFFORT_FAST)
        return has_importance ? TG_SEARCH_NORMAL : TG_SEARCH_FAST;
    if (effort == TG_EFFORT_NORMAL)
        return has_importance ? TG_SEARCH_WEIGHTED : TG_SEARCH_NORMAL;
    return TG_SEARCH_BEST;
}

enum {
    TG_MAX_GRIDS = 24,
    TG_MAX_NEIGHBOURS = 8,
    TG_MAX_TRIALS = 8,
    TG_SPAN_STEPS = 16
};

// Two initial grids for a type with a minimum. Both spread a sub-block's range over all the codes,
// plus `extra_span` / TG_SPAN_STEPS of a code. Each then moves it up from the middle of the codes
// by its shift. A pair is cheaper to try if it needs no clipping, which is when both ends of the
// range stay within half a code of the first and last.
typedef struct {
    int extra_span;
    float shifts[2];
} tg_grid_pair;

// Two neighbours of the best grid so far: how many steps to move its scale, and its minimum for
// each. Positive numbers widen the grid.
typedef struct {
    float scale, mins[2];
} tg_neighbour_pair;

// Other values for a super-block's d and dmin: how many fewer multiples of each to use.
typedef struct {
    float d, min;
} tg_step_trial;

typedef struct {
    int pair_count, neighbour_count, trial_count;
    // Whether to try each scale again after refitting it to the rounded minimum. A super-block does
    // so anyway where a sub-block's values all have one sign.
    bool refits;
    tg_grid_pair pairs[TG_MAX_GRIDS / 2];
    tg_neighbour_pair neighbours[TG_MAX_NEIGHBOURS];
    tg_step_trial trials[TG_MAX_TRIALS];
} tg_affine_grids;

// Grids are tried in pairs, so the numbers of initial grids and of neighbours must be even.
typedef struct {
    int peak_level_count, neighbour_count, super_block_trials;
    // The initial grids: the level to which each maps a sub-block's value of largest magnitude.
    float peak_levels[TG_MAX_GRIDS];
    float neighbours[TG_MAX_NEIGHBOURS]; // steps by which to move the best scale so far
} tg_symmetric_grids;

// Each is indexed by tg_search_level.
extern const tg_affine_grids tg_q4_1_grids[], tg_q5_1_grids[], tg_q4_k_grids[], tg_q5_k_grids[],
    tg_q2_k_grids[];
extern const tg_symmetric_grids tg_q8_0_grids[], tg_q4_0_grids[], tg_q5_0_grids[], tg_q6_k_grids[],
    tg_q3_k_grids[], tg_iq4_nl_grids[], tg_iq4_xs_grids[];

// What a super-block of positive values tries after the initial grids, below the best effort. Its
// minimums are held at zero, where those grids alone do no better than ggml's search.
extern const tg_affine_grids tg_all_positive_grids;

#endif
