/* Softmax over the rows of a contiguous matrix. */
#include "rows.h"

static void softmax_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Softmax *s = record;
    isize count = s->x.shape[1];
    for (isize row = begin; row < end; row++) softmax_row(s->x.data + row * count, s->out.data + row * count, count);
}

static void softmax(Worker *worker, const Softmax *s) {
    irc_parallel(worker, softmax_rows, s, s->x.shape[0], s->x.shape[0] * (s->x.shape[1] + 50));
}
