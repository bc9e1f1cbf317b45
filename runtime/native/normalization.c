/* Layer norm, RMS norm and softmax over the rows of a contiguous matrix. */
#include "rows.h"
#include "steps.h"

typedef struct {
    const float *x;
    float *out;
    isize rows, columns;
} Softmax;

typedef struct {
    const float *x;
    float *out;
    isize rows, columns;
    const float *scale, *bias;
    isize centres;
    double epsilon;
} Norm;

static void softmax_rows(const void *record, isize begin, isize end) {
    const Softmax *s = record;
    for (isize row = begin; row < end; row++)
        softmax_row(s->x + row * s->columns, s->out + row * s->columns, s->columns);
}

EXPORT void softmax(const Softmax *s) { parallel(softmax_rows, s, s->rows, s->rows * (s->columns + 50)); }

static void normalize_rows(const void *record, isize begin, isize end) {
    const Norm n = *(const Norm *)record;
    for (isize row = begin; row < end; row++) {
        const float *x = n.x + row * n.columns;
        float *out = n.out + row * n.columns, mean = n.centres ? row_sum(x, n.columns, 0, false) / n.columns : 0;
        float factor = 1 / sqrtf(row_sum(x, n.columns, mean, true) / n.columns + (float)n.epsilon);
        for (isize at = 0, left = n.columns; left > 0; at += LANES, left -= LANES) {
            vec y = (load_first(x + at, left) - mean) * factor;
            if (n.scale) y *= load_first(n.scale + at, left);
            if (n.bias) y += load_first(n.bias + at, left);
            store_first(out + at, y, left);
        }
    }
}

EXPORT void normalize(const Norm *n) { parallel(normalize_rows, n, n->rows, n->rows * (n->columns + 50)); }
