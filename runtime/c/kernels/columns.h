/* Work along the middle axis of a contiguous `[outer, count, inner]` array, on a strip of its columns at a time. */
#pragma once

#include "rows.h"

/* A strip of columns is an item of work. Wider ones read longer runs, and narrower ones give threads more items. */
enum { STRIP_VECTORS = 4, STRIP = STRIP_VECTORS * LANES };

typedef struct {
    isize offset, count, inner, width; /* of the strip */
    isize outer, column;
} Strip;

INLINE isize count_strips(const isize *shape) { return shape[0] * divide_up(shape[2], STRIP); }

INLINE Strip strip_of(const isize *shape, isize item) {
    isize per_matrix = divide_up(shape[2], STRIP), outer = item / per_matrix, column = item % per_matrix * STRIP;
    return (Strip){outer * shape[1] * shape[2] + column, shape[1], shape[2],
                   least(STRIP, shape[2] - column),      outer,    column};
}

/* For each column, the sum of `x - centre` or of its squares, over `divisor`. `centres` may be `means`. */
SHARED void column_means(const float *x, Strip s, const float *centres, bool squares, double divisor, float *means) {
    double totals[STRIP] = {0};
    for (isize first = 0; first < s.count; first += SUM_STRETCH) {
        for (isize at = 0; at < s.width; at += LANES) {
            vec sum = {0}, centre = load(centres + at);
            for (isize row = first; row < least(s.count, first + SUM_STRETCH); row++) {
                vec term = load_first(x + row * s.inner + at, s.width - at) - centre;
                sum += squares ? square(term) : term;
            }
            float lanes[LANES];
            store(lanes, sum);
            for (int lane = 0; lane < LANES; lane++) totals[at + lane] += lanes[lane];
        }
    }
    for (int at = 0; at < STRIP; at++) means[at] = (float)(totals[at] / divisor);
}

SHARED void column_peaks(const float *x, Strip s, float *peaks) {
    for (isize at = 0; at < STRIP; at += LANES) store(peaks + at, splat(-INFINITY));
    for (isize row = 0; row < s.count; row++)
        for (isize at = 0; at < s.width; at += LANES)
            store(peaks + at, maximum(load(peaks + at), load_first(x + row * s.inner + at, s.width - at)));
}
