// The levels of ComfyUI's low-bit formats. Values come in units of their row's or their layer's
// scale, and each group of 16 has an E4M3 scale of its own, by which the levels are multiplied.
#ifndef TG_KERNELS_LEVELS_H
#define TG_KERNELS_LEVELS_H

enum {
    TG_LEVEL_GROUP = 16,
    TG_MOST_GROUP_SCALES = 12,
    TG_LONGEST_FEEDBACK = 256,
    TG_FEEDBACK_REACH = 3, // the most steps by which feedback moves a value
    // The kernels work on eight groups or rotation groups at once, and may run past the last one up
    // to a multiple of this many values.
    TG_LEVEL_PADDING = 8 * TG_LONGEST_FEEDBACK,
};

typedef enum {
    // With these two, a level times its scale is rounded to int8.
    TG_INTEGER_LEVELS,
    TG_CODEBOOK_LEVELS,
    TG_E2M1_LEVELS,
} tg_level_kind;

// The scales that a search tries: `count` consecutive E4M3 numbers, the first of them `first` steps
// from the one that brings the group's peak nearest to the highest level.
typedef struct {
    int first, count;
} tg_scale_range;

typedef struct {
    tg_level_kind kind;
    float lowest, highest;
    float zero_code; // the code that a level of 0 has, or would have
    // A codebook's code for t is the nearest integer to zero_code + t * (slope - bend * |t|).
    float slope, bend;
    float codebook[16];
    // By effort. With a count of 0, there are no group scales.
    tg_scale_range scales[3];
} tg_levels;

#endif
