// One pass over a sub-block rounds its values to a grid and sums three products. Those sums give
// the error of the same codes under any other scale and minimum, so the search can refit each grid
// by least squares, and then find its error with the scale and minimum rounded to what the format
// stores, without another pass.
#include "kernels/body/affine.h"

#include "kernels/body/sub_blocks.h"

// A value's position on a grid is x * factor + shift.
typedef struct {
    f32x8 scale, factor, shift;
} grid;

// With one set of codes, the mean error at scale s and minimum m is
//     error + spread * (s - scale)^2 + (s * mean_code + m - mean)^2
// All errors leave out a term that is the same for every set of codes.
typedef struct {
    f32x8 scale, curvature, mean_code, error;
} fit;

typedef struct {
    f32x8 scale, min, error;
} choice;

// Eight sub-blocks. A large mean would cost the sums their precision, so `centre` is subtracted
// from each x.
typedef struct {
    sub_blocks blocks;
    f32x8 centre, inverse_weight, centred_mean, mean; // the means are weighted
    fit fits[TG_MAX_GRIDS];
} group;

// A super-block's scales are multiples of d, and its minimums of min. Every lane has the same
// values.
typedef struct {
    f32x8 d, inverse_d, min, inverse_min;
} steps;

typedef struct {
    group groups[2];
    steps steps;
    const affine_format *format;
    const tg_affine_grids *candidates;
    int group_count;
} search;

static void centre_group(group *g) {
    sub_blocks *blocks = &g->blocks;
    const f32x8 centre = f_mul(f_add(blocks->low, blocks->high), f_splat(0.5F));
    f32x8 weights[2] = {f_splat(0), f_splat(0)}, moments[2] = {f_splat(0), f_splat(0)};
    for (int i = 0, length = blocks->length; i < length; i += 2) {
        for (int k = 0; k < 2; k++) {
            const f32x8 x = f_sub(blocks->x[i + k], centre), weight = blocks->weight[i + k];
            blocks->x[i + k] = x;
            weights[k] = f_add(weights[k], weight);
            moments[k] = f_fma(weight, x, moments[k]);
        }
    }
    g->centre = centre;
    g->inverse_weight = f_div(f_splat(1), f_add(weights[0], weights[1]));
    g->centred_mean = f_mul(f_add(moments[0], moments[1]), g->inverse_weight);
    g->mean = f_add(g->centred_mean, centre);
}

// The grid position of code 0. It is a power of two, so all floats from it up to its double share
// an exponent, and one bit mask extracts their integer part.
INLINE float origin_of(const affine_format *format) {
    return (float)format->top_code + 1;
}

// The least-squares fit, from weighted sums of the values x and their integer grid positions q.
INLINE fit fit_of(const group *g, f32x8 scale, float origin, f32x8 q, f32x8 qq, f32x8 qx) {
    // Biases the fit slightly towards the grid's own scale, which keeps it stable when nearly all
    // the codes are equal.
    const f32x8 regularizer = f_splat(0x1p-8F), regularized = f_mul(regularizer, scale);
    f32x8 mean_q = f_mul(q, g->inverse_weight), minus_q = f_negate(q);
    f32x8 curvature = f_fma(f_fma(minus_q, mean_q, qq), g->inverse_weight, regularizer);
    f32x8 covariance = f_fma(f_fma(minus_q, g->centred_mean, qx), g->inverse_weight, regularized);
    f32x8 fitted = f_div(covariance, curvature);
    return (fit){fitted, curvature, f_sub(mean_q, f_splat(origin)),
                 f_sub(f_mul(regularized, scale), f_mul(fitted, covariance))};
}

INLINE void fit_pair(const affine_format *format, const group *g, const grid grids[2], bool clips,
                     fit fits[2]) {
    const float origin = origin_of(format);
    const i32x8 whole_part = i_splat(-(1 << 23) / (format->top_code + 1));
    const i32x8 lowest = f_bits(f_splat(origin)), highest = f_bits(f_splat(2 * origin - 1));
    f32x8 q[2], qq[2], qx[2];
    q[0] = q[1] = qq[0] = qq[1] = qx[0] = qx[1] = f_splat(0);
#pragma GCC unroll 2
    for (int i = 0; i < g->blocks.length; i++) {
        for (int k = 0; k < 2; k++) {
            f32x8 position = f_fma(g->blocks.x[i], grids[k].factor, grids[k].shift);
            i32x8 bits = i_and(f_bits(position), whole_part);
            f32x8 whole = f_from_bits(clips ? i_min(i_max(bits, lowest), highest) : bits);
            f32x8 weighted = f_mul(whole, g->blocks.weight[i]);
            q[k] = f_add(q[k], weighted);
            qq[k] = f_fma(weighted, whole, qq[k]);
            qx[k] = f_fma(weighted, g->blocks.x[i], qx[k]);
        }
    }
    for (int k = 0; k < 2; k++)
        fits[k] = fit_of(g, grids[k].scale, origin, q[k], qq[k], qx[k]);
}

// Fits two grids at once, so that the processor can overlap their independent instructions.
static void fit_grids(const affine_format *format, const group *g, const grid grids[2], bool clips,
                      fit fits[2]) {
    if (clips)
        fit_pair(format, g, grids, true, fits);
    else
        fit_pair(format, g, grids, false, fits);
}

static void fit_initial_grids(const search *s, group *g) {
    // A super-block's minimums are never positive. That would take a negative `dmin`, which ggml's
    // OpenVINO backend can't read.
    const f32x8 low = s->format->top_scale ? f_min(g->blocks.low, f_splat(0)) : g->blocks.low;
    const f32x8 least_range = f_fma(f_abs(low), f_splat(0x1p-12F), f_splat(NEGLIGIBLE));
    const f32x8 range = f_max(f_sub(g->blocks.high, low), least_range);
    const f32x8 inverse_range = f_div(f_splat(1), range), up_to_centre = f_sub(g->centre, low);
    for (int i = 0; i < s->candidates->range_count; i += 2) {
        grid grids[2];
        bool clips = false;
        for (int k = 0; k < 2; k++) {
            const tg_grid_range ends = s->candidates->ranges[i + k];
            const float codes = (float)s->format->top_code + ends.high - ends.low;
            grids[k].scale = f_mul(range, f_splat(1 / codes));
            grids[k].factor = f_mul(inverse_range, f_splat(codes));
            grids[k].shift = f_fma(up_to_centre, grids[k].factor,
                                   f_splat(origin_of(s->format) + 0.5F + ends.low));
            clips |= ends.low <= -0.5F || ends.high >= 0.5F;
        }
        fit_grids(s->format, g, grids, clips, &g->fits[i]);
    }
}

INLINE choice choice_at(const fit *f, f32x8 mean, f32x8 scale, f32x8 min) {
    f32x8 scale_change = f_sub(scale, f->scale),
          offset = f_fma(scale, f->mean_code, f_sub(min, mean));
    f32x8 error =
        f_fma(f_mul(f->curvature, scale_change), scale_change, f_fma(offset, offset, f->error));
    return (choice){scale, min, error};
}

INLINE f32x8 best_min_for(const fit *f, f32x8 mean, f32x8 scale) {
    return f_sub(mean, f_mul(scale, f->mean_code));
}

INLINE f32x8 best_scale_for(const fit *f, f32x8 mean, f32x8 min) {
    return f_div(f_fma(f->mean_code, f_sub(mean, min), f_mul(f->curvature, f->scale)),
                 f_fma(f->mean_code, f->mean_code, f->curvature));
}

INLINE void keep_better(choice *best, choice other) {
    i32x8 better = f_less(other.error, best->error);
    best->scale = f_pick(better, other.scale, best->scale);
    best->min = f_pick(better, other.min, best->min);
    best->error = f_min(other.error, best->error);
}

// The nearest multiple of a super-block's step, or for a small block, the nearest f16.
INLINE f32x8 stored_number(f32x8 x, f32x8 step, f32x8 inverse_step, int top) {
    if (top == 0)
        return f_round_to_f16(x);
    return f_mul(f_clamp(f_round(f_mul(x, inverse_step)), 0, (float)top), step);
}

// Rounds each fit to what the format stores, and updates `best` with any that has less error. The
// minimum and the scale are rounded in turn, each after being refitted to the other. The stages of
// one fit depend on each other, so each loop does one stage for all the fits.
static void keep_best_stored(const search *s, const fit *fits, int count, f32x8 mean,
                             choice *best) {
    const steps by = s->steps;
    const int top = s->format->top_scale;
    f32x8 scales[TG_MAX_GRIDS], mins[TG_MAX_GRIDS];
    for (int i = 0; i < count; i++)
        mins[i] =
            stored_number(best_min_for(&fits[i], mean, fits[i].scale), by.min, by.inverse_min, top);
    for (int i = 0; i < count; i++)
        scales[i] = best_scale_for(&fits[i], mean, mins[i]);
    for (int i = 0; i < count; i++)
        scales[i] = stored_number(scales[i], by.d, by.inverse_d, top);
    for (int i = 0; i < count; i++)
        mins[i] =
            stored_number(best_min_for(&fits[i], mean, scales[i]), by.min, by.inverse_min, top);
    choice found = *best;
    for (int i = 0; i < count; i++)
        keep_better(&found, choice_at(&fits[i], mean, scales[i], mins[i]));
    *best = found;
}

static choice best_initial_grid(const search *s, const group *g) {
    choice best = {f_splat(0), f_splat(0), f_splat(0x1p127F)};
    keep_best_stored(s, g->fits, s->candidates->range_count, g->mean, &best);
    return best;
}

// The scale and minimum of the best fit, before they are rounded to a super-block's integers.
static choice ideal_choice(const search *s, const group *g) {
    fit best = g->fits[0];
    for (int i = 1; i < s->candidates->range_count; i++) {
        const fit *other = &g->fits[i];
        i32x8 better = f_less(other->error, best.error);
        best.scale = f_pick(better, other->scale, best.scale);
        best.curvature = f_pick(better, other->curvature, best.curvature);
        best.mean_code = f_pick(better, other->mean_code, best.mean_code);
        best.error = f_min(other->error, best.error);
    }
    const f32x8 min = f_min(best_min_for(&best, g->mean, best.scale), f_splat(0));
    return (choice){best_scale_for(&best, g->mean, min), min, best.error};
}

// The next multiple of 2^-20, whose sixteenth is still an exact f16. From 2^-15 up, a sixteenth
// rounds by under 2 %, so a larger d is left alone.
INLINE f32x8 round_up_for_division(f32x8 d) {
    return f_mul(f_round(f_fma(d, f_splat(0x1p20F), f_splat(0.5F - 0x1p-5F))), f_splat(0x1p-20F));
}

// Sets the steps so that the largest scale is counts[0] steps, and the minimum of largest magnitude
// is counts[1] steps.
INLINE void set_steps(search *s, const choice *extremes, const float counts[2]) {
    f32x8 d = round_up_to_f16(f_mul(extremes->scale, f_splat(1 / counts[0])));
    if (s->format->divides_d && f_first(d) < 0x1p-15F)
        d = round_up_for_division(d);
    f32x8 min = f_negate(round_up_to_f16(f_mul(extremes->min, f_splat(1 / counts[1]))));
    s->steps = (steps){d, f_div(f_splat(1), d), min, f_div(f_splat(1), min)};
}

static float cost_of_steps(const search *s) {
    f32x8 cost = f_splat(0);
    for (const group *g = s->groups; g < s->groups + s->group_count; g++)
        cost = f_fma(best_initial_grid(s, g).error,
                     f_div(g->blocks.weight_scale, g->inverse_weight), cost);
    return f_first(f_across(f_add, cost));
}

// A different step changes how every sub-block's scale or minimum rounds, which may lower the total
// error by chance.
static void try_other_steps(search *s, const choice *extremes, float counts[2]) {
    static const float changes[] = {-1, 0.4F, -2, -0.4F, -3, -1.4F, -4, 1};
    float least = cost_of_steps(s);
    for (int which = 1; which >= 0; which--) {
        for (int i = 0; i < s->candidates->super_block_trials; i++) {
            float tried[2] = {counts[0], counts[1]};
            tried[which] = (float)s->format->top_scale + changes[i];
            set_steps(s, extremes, tried);
            const float cost = cost_of_steps(s);
            if (cost < least) {
                least = cost;
                counts[which] = tried[which];
            }
        }
    }
    set_steps(s, extremes, counts);
}

static void choose_steps(search *s) {
    choice extremes = {f_splat(0), f_splat(0), f_splat(0)};
    for (const group *g = s->groups; g < s->groups + s->group_count; g++) {
        const choice ideal = ideal_choice(s, g);
        extremes.scale = f_max(ideal.scale, extremes.scale);
        extremes.min = f_max(f_abs(ideal.min), extremes.min);
    }
    extremes.scale = f_across(f_max, extremes.scale);
    extremes.min = f_across(f_max, extremes.min);
    float counts[2] = {(float)s->format->top_scale, (float)s->format->top_scale};
    set_steps(s, &extremes, counts);
    if (s->candidates->super_block_trials > 0)
        try_other_steps(s, &extremes, counts);
}

// For small blocks, a step moves the top code by a quarter of a code, or all codes by an eighth.
INLINE grid neighbour_grid(const search *s, const group *g, const choice *from,
                           tg_grid_neighbour neighbour) {
    const bool small = s->format->top_scale == 0;
    const f32x8 size = f_abs(from->scale), share = f_splat(0.25F / (float)s->format->top_code);
    const f32x8 scale_step = small ? f_fma(size, share, f_splat(0x1p-24F)) : s->steps.d;
    const f32x8 min_step = small ? f_mul(size, f_splat(-0.125F)) : s->steps.min;
    const f32x8 scale = f_max(f_fma(scale_step, f_splat(neighbour.scale), size), scale_step);
    const f32x8 min = f_fma(min_step, f_splat(neighbour.min), from->min);
    const f32x8 factor = f_div(f_splat(1), scale);
    return (grid){scale, factor,
                  f_fma(f_sub(g->centre, min), factor, f_splat(origin_of(s->format) + 0.5F))};
}

static choice best_choice(const search *s, const group *g) {
    choice best = best_initial_grid(s, g);
    for (int i = 0; i < s->candidates->neighbour_count; i += 2) {
        grid grids[2];
        fit fits[2];
        for (int k = 0; k < 2; k++)
            grids[k] = neighbour_grid(s, g, &best, s->candidates->neighbours[i + k]);
        fit_grids(s->format, g, grids, true, fits);
        keep_best_stored(s, fits, 2, g->mean, &best);
    }
    return best;
}

void KERNEL(search_affine)(const affine_format *format, const float *values,
                           const float *importance, tg_effort effort, batch *found) {
    search s;
    s.format = format;
    s.steps = (steps){0};
    s.group_count = format->length == BLOCK ? 1 : 2;
    f32x8 least = f_splat(1);
    for (int i = 0; i < s.group_count; i++) {
        const int start = i * LANES * format->length;
        KERNEL(load_sub_blocks)
        (values + start, importance ? importance + start : NULL, format->length, 1,
         &s.groups[i].blocks);
        centre_group(&s.groups[i]);
        least = f_min(least, s.groups[i].blocks.low);
    }
    // A super-block of positive values has its minimums held at zero, where a few grids do no
    // better than ggml's search. Such blocks are rare enough to get the most effort.
    const bool all_positive = format->top_scale && f_first(f_across(f_min, least)) > 0;
    s.candidates = &format->grids[all_positive ? TG_EFFORT_BEST : effort];
    for (int i = 0; i < s.group_count; i++)
        fit_initial_grids(&s, &s.groups[i]);
    if (format->top_scale)
        choose_steps(&s);

    float factors[MAX_SUB_BLOCKS], shifts[MAX_SUB_BLOCKS];
    for (int i = 0; i < s.group_count; i++) {
        const choice best = best_choice(&s, &s.groups[i]);
        const f32x8 factor = f_inverse(best.scale);
        f_store(factors + i * LANES, factor);
        f_store(shifts + i * LANES, f_mul(f_negate(best.min), factor));
        u16_store(found->d, f_to_f16(format->top_scale ? s.steps.d : best.scale));
        u16_store(found->min, f_to_f16(format->top_scale ? f_negate(s.steps.min) : best.min));
        if (format->top_scale) {
            store_bytes(found->scales + i * LANES, f_mul(best.scale, s.steps.inverse_d));
            store_bytes(found->mins + i * LANES, f_mul(best.min, s.steps.inverse_min));
        }
    }
    KERNEL(round_to_codes)(values, format->length, factors, shifts, format->top_code, found->codes);
}
