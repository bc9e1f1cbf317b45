/* Sums, means and maxima over the middle axis of a contiguous `[outer, count, inner]` array. */
#include "rows.h"
#include "steps.h"

typedef struct {
    const float *x;
    float *out;
    isize outer, count, inner, takes_maximum;
    double divisor;
} Reduction;

static void reduce_rows(const void *record, isize begin, isize end) {
    const Reduction *r = record;
    for (isize row = begin; row < end; row++) {
        const float *x = r->x + row * r->count;
        vec peaks = splat(-INFINITY);
        for (isize at = 0; r->takes_maximum && at < r->count; at += LANES)
            peaks = maximum(peaks, load_padded(x + at, r->count - at, -INFINITY));
        r->out[row] = r->takes_maximum ? maximum_of_lanes(peaks) : row_sum(x, r->count, 0, false) / (float)r->divisor;
    }
}

/* Each stretch of rows is read for all columns before the next, while its cache lines are at hand. */
static void reduce_columns(const void *record, isize begin, isize end) {
    const Reduction r = *(const Reduction *)record;
    vec neutral = splat(r.takes_maximum ? -INFINITY : 0);
    for (isize matrix = begin; matrix < end; matrix++) {
        float *out = r.out + matrix * r.inner;
        for (isize first = 0; !first || first < r.count; first += SUM_STRETCH) {
            isize rows = least(SUM_STRETCH, r.count - first);
            for (isize at = 0, left = r.inner; left > 0; at += LANES, left -= LANES) {
                const float *x = r.x + (matrix * r.count + first) * r.inner + at;
                vec total = neutral, before = first ? load_first(out + at, left) : neutral;
                for (isize row = 0; row < rows; row++) {
                    vec value = load_first(x + row * r.inner, left);
                    total = r.takes_maximum ? maximum(total, value) : total + value;
                }
                total = r.takes_maximum ? maximum(total, before) : total + before;
                store_first(out + at, first + rows == r.count ? total / (float)r.divisor : total, left);
            }
        }
    }
}

EXPORT void reduce(const Reduction *r) {
    parallel(r->inner == 1 ? reduce_rows : reduce_columns, r, r->outer, r->outer * r->count * r->inner / 4);
}
