// Measuring one run of values against another, span by span.
#include "kernels/body/body.h"

void KERNEL(compare)(const float *expected, const float *actual, size_t span_length,
                     size_t span_count, tg_comparison *spans) {
    for (size_t span = 0; span < span_count; span++) {
        f32x8 expected_squares = f_splat(0), actual_squares = f_splat(0);
        f32x8 error_squares = f_splat(0), peak = f_splat(0), peak_error = f_splat(0);
        for (size_t i = span * span_length; i < (span + 1) * span_length; i += LANES) {
            f32x8 e = f_load(expected + i), a = f_load(actual + i), error = f_sub(a, e);
            expected_squares = f_add(expected_squares, f_mul(e, e));
            actual_squares = f_add(actual_squares, f_mul(a, a));
            error_squares = f_add(error_squares, f_mul(error, error));
            peak = f_greater_magnitude(peak, f_abs(e));
            peak_error = f_greater_magnitude(peak_error, f_abs(error));
        }
        spans[span] = (tg_comparison){
            .expected_squares = f_first(f_across(f_add, expected_squares)),
            .actual_squares = f_first(f_across(f_add, actual_squares)),
            .error_squares = f_first(f_across(f_add, error_squares)),
            .peak = f_first(f_across(f_greater_magnitude, peak)),
            .peak_error = f_first(f_across(f_greater_magnitude, peak_error)),
        };
    }
}

// How far `actual` moves between values that are eight apart, where `expected` does not move that
// way.
INLINE i32x8 moves_out_of_order(const float *expected, const float *actual) {
    f32x8 wanted = f_sub(f_load(expected + LANES), f_load(expected));
    f32x8 moved = f_sub(f_load(actual + LANES), f_load(actual));
    return i_and(f_less(f_mul(wanted, moved), f_splat(0x1p-126F)), f_bits(moved));
}

INLINE f32x8 greatest_of_four(f32x8 a, f32x8 b, f32x8 c, f32x8 d) {
    return f_greater_magnitude(f_greater_magnitude(f_abs(a), f_abs(b)),
                               f_greater_magnitude(f_abs(c), f_abs(d)));
}

INLINE i32x8 exceeds_share(const float *expected, const float *actual, float share) {
    f32x8 a = f_load(expected), b = f_load(expected + 8);
    f32x8 c = f_load(expected + 16), d = f_load(expected + 24);
    f32x8 peak = f_across(f_greater_magnitude, greatest_of_four(a, b, c, d));
    f32x8 errors = greatest_of_four(f_sub(a, f_load(actual)), f_sub(b, f_load(actual + 8)),
                                    f_sub(c, f_load(actual + 16)), f_sub(d, f_load(actual + 24)));
    return f_less(f_mul(peak, f_splat(share)), errors);
}

bool KERNEL(has_odd_block)(const float *expected, const float *actual, size_t count, float share) {
    i32x8 found = i_splat(0);
    for (size_t i = 0; i < count; i += 32) {
        found = i_or(found, i_or(moves_out_of_order(expected + i, actual + i),
                                 moves_out_of_order(expected + i + 16, actual + i + 16)));
        if (share > 0)
            found = i_or(found, exceeds_share(expected + i, actual + i, share));
    }
    return f_first(f_across(f_greater_magnitude, f_abs(f_from_bits(found)))) != 0;
}
