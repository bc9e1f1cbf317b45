/* Work along one contiguous row. */
#pragma once

#include "functions.h"

/* Long sums are taken in stretches of this many vectors, which keeps their rounding error small. */
enum { SUM_STRETCH = 64 };

/* The sum of `x - centre`, or of its squares. */
INLINE float row_sum(const float *x, isize count, float centre, bool squares) {
    double total = 0;
    for (isize first = 0; first < count; first += SUM_STRETCH * LANES) {
        isize at = first, end = least(count, first + SUM_STRETCH * LANES);
        vec sum = {0};
        for (; at + LANES <= end; at += LANES) sum += squares ? square(load(x + at) - centre) : load(x + at) - centre;
        if (at < end) {
            vec rest = choose(first_lanes(end - at), load_first(x + at, end - at) - centre, splat(0));
            sum += squares ? square(rest) : rest;
        }
        total += sum_of_lanes(sum);
    }
    return (float)total;
}

/* `out` may be `x`. A NaN need not win the maximum, as it reaches every result through the sum. */
SHARED void softmax_row(const float *x, float *out, isize count) {
    vec peaks = splat(-INFINITY);
    for (isize at = 0; at < count; at += LANES) peaks = at_least(peaks, load_padded(x + at, count - at, -INFINITY));
    float peak = peak_of_lanes(peaks);
    for (isize at = 0; at < count; at += LANES)
        store_first(out + at, normal_exponential(load_first(x + at, count - at) - peak), count - at);
    float share = 1 / row_sum(out, count, 0, false);
    for (isize at = 0; at < count; at += LANES)
        store_first(out + at, load_first(out + at, count - at) * share, count - at);
}
