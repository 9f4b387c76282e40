// Measuring how far a tensor's values lie from its source's, and judging that by the tensor's type.
//
// A block type's error follows the largest magnitude nearby, not the RMS: one outlier can triple
// the relative error of an honest encoder. So values are judged in spans of whole blocks, each
// against its own peak. Every span must keep to a loose limit, which damage to a single row breaks,
// and most spans to a tight one, which a wrong scale or a rotation breaks.
#ifndef TG_VERIFY_DIFFERENCE_H
#define TG_VERIFY_DIFFERENCE_H

#include "checkpoint/checkpoint.h"
#include "kernels/kernels.h"

// Some of a tensor's values: how many, and the flat position of the first.
typedef struct {
    uint64_t count, first;
} tg_occurrences;

void tg_occurrences_add(tg_occurrences *sum, tg_occurrences more);

// Zeroed, it describes no values.
typedef struct {
    double source_squares, file_squares, error_squares;
    double peak_error;
    uint64_t spans, coarse_spans; // all, and those past the tight limit
    tg_occurrences strays;        // the values of spans past the loose limit
    tg_occurrences non_finite;    // of the source; each is compared as zero
} tg_difference;

// Measures `count` values of the file's `tensor` from flat position `first`, a multiple of 256.
// Values that are not finite in the file are left out.
tg_difference tg_difference_measure(const tg_kernels *kernels, const tg_raw_tensor *tensor,
                                    uint64_t first, const float *source, const float *file,
                                    size_t count);

// Sums round, so the same parts give the same result only in the same order.
void tg_difference_add(tg_difference *sum, const tg_difference *more);

// Where both sides are zero these are 0 and 1; where only the source is, infinity and 0.
double tg_difference_relative_rmse(const tg_difference *difference);
double tg_difference_cosine(const tg_difference *difference);

// Whether the tensor as a whole has more error than its type explains.
bool tg_difference_is_pervasive(const tg_difference *difference);

#endif
