// Error feedback through a ConvRot rotation.
//
// After a rotation H, every column matters equally, but errors e cost e H D H e', where D holds the
// importance of the true columns. So the values are rounded in order, each towards what cancels the
// earlier errors in the directions that matter. That is GPTQ's rule, which takes e for a Gaussian
// with the covariance H D^-1 H and aims each error at its mean, given those before it.
//
// A Hadamard matrix needs no Cholesky factor for that. If a and b are the transforms of the two
// halves of e, then a + b and a - b are the halves of its transform, whose elements are all
// independent. So the elements of a are independent, and given a, those of b are too. Each half is
// then the same problem again, and a value takes 8 steps where a triangular factor would take 128.
//
// That is Sylvester's matrix. ConvRot's differs only in signs, and in the order of the true
// columns. Each of eight rotation groups has a lane.
#include "kernels/body/levels.h"

enum {
    DEPTH = 8,  // of TG_LONGEST_FEEDBACK
    TRIALS = 5, // the scales that are tried for a group, at any effort
};

// No column counts for less than this share of the group's geometric mean, since importance says
// nothing of how the inputs are correlated, and other prompts use other columns.
#define DAMPING 0.1F

typedef struct {
    tg_levels levels;

    // At each depth, how an element of b follows the same element of a.
    f32x8 slopes[DEPTH][TG_LONGEST_FEEDBACK / 2];
    f32x8 half_means[DEPTH][TG_LONGEST_FEEDBACK / 2];
    f32x8 weights[TG_LONGEST_FEEDBACK]; // what missing its mean costs each error
    f32x8 x[TG_LONGEST_FEEDBACK];       // the values, and then what each is rounded towards
    f32x8 scales[TG_LONGEST_FEEDBACK / TG_LEVEL_GROUP];
    // A group of 16 is rounded under several scales side by side.
    group_scale tried[TRIALS];
    f32x8 costs[TRIALS], targets[TG_LEVEL_GROUP * TRIALS];
    f32x8 reach; // how far a value may be moved
} rounding;

// Rounds 2^depth values from `at`. `means` and `errors` are transformed, and hold `width` trials of
// each element.
typedef void part_fn(rounding *r, size_t at, const f32x8 *means, f32x8 *errors);

INLINE void round_halves(rounding *r, part_fn *round_half, unsigned depth, size_t at, size_t width,
                         const f32x8 *means, f32x8 *errors) {
    const size_t half = (size_t)1 << (depth - 1), count = half * width;
    const f32x8 *slopes = r->slopes[depth - 1] + at / 2;
    f32x8 *half_means = r->half_means[depth - 1];
    for (size_t i = 0; i < count; i++)
        half_means[i] = f_mul(f_add(means[i], means[count + i]), f_splat(0.5F));
    round_half(r, at, half_means, errors);
    for (size_t element = 0, i = 0; element < half; element++)
        for (size_t k = 0; k < width; k++, i++)
            half_means[i] = f_fma(slopes[element], f_sub(errors[i], half_means[i]),
                                  f_sub(means[i], half_means[i]));
    round_half(r, at + half, half_means, errors + count);
    for (size_t i = 0; i < count; i++) {
        f32x8 a = errors[i], b = errors[count + i];
        errors[i] = f_add(a, b);
        errors[count + i] = f_sub(a, b);
    }
}

// It changes with each digit 3 of the position in base 4.
INLINE f32x8 sign_at(size_t at) {
    return f_splat(__builtin_parity((unsigned)(at & at >> 1 & 0x55)) ? -1.0F : 1.0F);
}

INLINE void round_value(tg_level_kind kind, rounding *r, size_t at, size_t width,
                        const f32x8 *means, f32x8 *errors) {
    const f32x8 sign = sign_at(at), x = r->x[at], weight = r->weights[at];
    const f32x8 least = f_sub(x, r->reach), most = f_add(x, r->reach);
    f32x8 *targets = r->targets + at % TG_LEVEL_GROUP * width;
    for (size_t k = 0; k < width; k++) {
        f32x8 aim = f_fma(sign, means[k], x), target = f_min(f_max(aim, least), most);
        f32x8 value = round_to_level(kind, &r->levels, target, r->tried[k]).value;
        f32x8 miss = f_sub(value, aim);
        targets[k] = target;
        r->costs[k] = f_fma(f_mul(miss, weight), miss, r->costs[k]);
        errors[k] = f_mul(sign, f_sub(value, x));
    }
}

// Each part has a constant width, so that its loops are unrolled.
#define PART(name, half, depth, width)                                                             \
    static void name(rounding *r, size_t at, const f32x8 *means, f32x8 *errors) {                  \
        round_halves(r, half, depth, at, width, means, errors);                                    \
    }

INLINE void try_1(rounding *r, size_t at, const f32x8 *means, f32x8 *errors) {
    if (r->levels.kind == TG_CODEBOOK_LEVELS)
        round_value(TG_CODEBOOK_LEVELS, r, at, TRIALS, means, errors);
    else
        round_value(TG_INTEGER_LEVELS, r, at, TRIALS, means, errors);
}

PART(try_2, try_1, 1, TRIALS)
PART(try_4, try_2, 2, TRIALS)
PART(try_8, try_4, 3, TRIALS)
PART(try_16, try_8, 4, TRIALS)

// `better` says where each trial beat all those before it.
INLINE f32x8 pick_best(const i32x8 better[TRIALS], const f32x8 trials[TRIALS]) {
    f32x8 best = trials[0];
    for (int k = 1; k < TRIALS; k++)
        best = f_pick(better[k], trials[k], best);
    return best;
}

// Tries each scale with the feedback running, and keeps the one that costs least.
static void round_group(rounding *r, size_t at, const f32x8 *means, f32x8 *errors) {
    f32x8 all_means[TG_LEVEL_GROUP * TRIALS], all_errors[TG_LEVEL_GROUP * TRIALS];
    const f32x8 widest = widest_scale(&r->levels, r->x + at);
    const float steps = r->levels.kind == TG_CODEBOOK_LEVELS ? r->levels.zero_code : 1;
    r->reach = f_mul(widest, f_splat(TG_FEEDBACK_REACH / steps));
    for (int k = 0; k < TRIALS; k++) {
        r->tried[k] = scale_near(widest, r->levels.scales[TG_EFFORT_NORMAL].first + k);
        r->costs[k] = f_splat(0);
        for (int i = 0; i < TG_LEVEL_GROUP; i++)
            all_means[i * TRIALS + k] = means[i];
    }
    try_16(r, at, all_means, all_errors);
    i32x8 better[TRIALS];
    f32x8 least = r->costs[0], scale = r->tried[0].scale;
    for (int k = 1; k < TRIALS; k++) {
        better[k] = f_less(r->costs[k], least);
        least = f_pick(better[k], r->costs[k], least);
        scale = f_pick(better[k], r->tried[k].scale, scale);
    }
    r->scales[at / TG_LEVEL_GROUP] = scale;
    for (size_t i = 0; i < TG_LEVEL_GROUP; i++) {
        errors[i] = pick_best(better, all_errors + i * TRIALS);
        r->x[at + i] = pick_best(better, r->targets + i * TRIALS);
    }
}

// For levels that have no scale of a group, but only their row's.
INLINE void round_1(rounding *r, size_t at, const f32x8 *means, f32x8 *errors) {
    const f32x8 sign = sign_at(at), x = r->x[at];
    r->x[at] = f_fma(sign, f_clamp(means[0], -TG_FEEDBACK_REACH, TG_FEEDBACK_REACH), x);
    f32x8 value = f_round(f_clamp(r->x[at], r->levels.lowest, r->levels.highest));
    errors[0] = f_mul(sign, f_sub(value, x));
}

PART(round_2, round_1, 1, 1)
PART(round_4, round_2, 2, 1)
PART(round_8, round_4, 3, 1)

static void round_16(rounding *r, size_t at, const f32x8 *means, f32x8 *errors) {
    r->scales[at / TG_LEVEL_GROUP] = f_splat(1);
    if (r->levels.scales[TG_EFFORT_NORMAL].count > 0)
        round_group(r, at, means, errors);
    else
        round_halves(r, round_8, 4, at, 1, means, errors);
}

PART(round_32, round_16, 5, 1)
PART(round_64, round_32, 6, 1)
PART(round_128, round_64, 7, 1)
PART(round_256, round_128, 8, 1)

// The mean of the floats' bits is about the bits of their geometric mean.
INLINE f32x8 geometric_mean(const f32x8 *shares, unsigned depth) {
    i32x8 sum = i_splat(0);
    for (size_t i = 0; i < (size_t)1 << depth; i++)
        sum = i_add(sum, i_shift_right(f_bits(shares[i]), (int)depth));
    return f_from_bits(sum);
}

// Leaves the variance of each element of the transform in `weights`.
static void load_variances(rounding *r, const float *importance, unsigned depth) {
    const size_t size = (size_t)1 << depth;
    f32x8 *shares = r->x;
    f32x8 inverse = f_div(f_splat(1), load_importance(importance, (int)size, shares));
    for (size_t i = 0; i < size; i++)
        shares[i] = f_fma(shares[i], inverse, f_splat(0x1p-20F));

    f32x8 least = f_mul(geometric_mean(shares, depth), f_splat(DAMPING));
    // Sylvester's matrix has the two bits of each digit exchanged.
    for (size_t i = 0; i < size; i++)
        r->weights[(i & 0x55) << 1 | (i >> 1 & 0x55)] = f_div(least, f_add(shares[i], least));
}

static void find_slopes(rounding *r, unsigned depth) {
    const size_t size = (size_t)1 << depth;
    f32x8 *variances = r->weights;
    while (depth-- > 0) {
        const size_t half = (size_t)1 << depth;
        f32x8 *slope = r->slopes[depth];
        for (size_t start = 0; start < size; start += 2 * half) {
            for (size_t i = start; i < start + half; i++) {
                // Both are doubled, which changes no ratio and keeps them in range.
                f32x8 first = variances[i], second = variances[i + half];
                f32x8 mean = f_mul(f_add(first, second), f_splat(0.5F));
                f32x8 ratio = f_div(first, mean);
                *slope++ = f_sub(ratio, f_splat(1));
                variances[i] = mean;
                variances[i + half] = f_mul(ratio, second);
            }
        }
    }
    for (size_t i = 0; i < size; i++)
        r->weights[i] = f_div(f_splat(1), variances[i]);
}

void KERNEL(feed_errors_back)(const tg_level_job *job, const float *importance, size_t rotation) {
    static const f32x8 no_means[TG_LONGEST_FEEDBACK];
    const unsigned depth = (unsigned)__builtin_ctz((unsigned)rotation);
    part_fn *round_all = depth == DEPTH ? round_256 : depth == 6 ? round_64 : round_16;
    rounding r = {.levels = *job->levels};

    f32x8 errors[TG_LONGEST_FEEDBACK] = {0};
    for (size_t at = 0; at < job->count; at += LANES * rotation) {
        load_variances(&r, importance + at, depth);
        find_slopes(&r, depth);
        for (size_t i = 0; i < rotation; i += 4)
            load_transposed(job->values + at + i, (int)rotation, r.x + i);
        round_all(&r, 0, no_means, errors);
        for (size_t i = 0; i < rotation; i += 4)
            store_transposed(job->values + at + i, (int)rotation, r.x + i);
        for (size_t i = 0; i < rotation; i += TG_LEVEL_GROUP) {
            float scales[LANES];
            f_store(scales, r.scales[i / TG_LEVEL_GROUP]);
            for (size_t lane = 0; lane < LANES; lane++)
                job->scales[(at + lane * rotation + i) / TG_LEVEL_GROUP] = scales[lane];
        }
    }
}
