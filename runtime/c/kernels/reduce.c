/* Sums, means and maxima over the middle axis of three. */
#include "columns.h"

static void reduce_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Reduce *r = record;
    isize count = r->x.shape[1];
    for (isize row = begin; row < end; row++) {
        const float *x = r->x.data + row * count;
        vec peaks = splat(-INFINITY);
        for (isize at = 0; r->takes_maximum && at < count; at += LANES)
            peaks = maximum(peaks, load_padded(x + at, count - at, -INFINITY));
        r->out.data[row] = r->takes_maximum ? maximum_of_lanes(peaks) : row_sum(x, count, 0, false) / (float)r->divisor;
    }
}

static void reduce_columns(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Reduce *r = record;
    for (isize item = begin; item < end; item++) {
        Strip s = strip_of(r->x.shape, item);
        float results[STRIP] = {0};
        if (r->takes_maximum) column_peaks(r->x.data + s.offset, s, results);
        else column_means(r->x.data + s.offset, s, results, false, (double)r->divisor, results);
        memcpy(r->out.data + s.outer * s.inner + s.column, results, sizeof(float) * (size_t)s.width);
    }
}

static void reduce(Worker *worker, const Reduce *r) {
    const isize *shape = r->x.shape;
    if (shape[2] == 1) irc_parallel(worker, reduce_rows, r, shape[0], count_pixels(shape) / 4);
    else irc_parallel(worker, reduce_columns, r, count_strips(shape), count_pixels(shape) / 4);
}
