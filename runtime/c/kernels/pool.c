/* Max and average pooling of a padded image. */
#include "slide.h"

static void max_pool_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const MaxPool *p = record;
    for (isize line = begin; line < end; line++)
        slide_any(&SLIDE_ROW(p, line / p->out.shape[1], line % p->out.shape[1]), LARGEST);
}

static void max_pool(Worker *worker, const MaxPool *p) {
    irc_parallel(worker, max_pool_rows, p, p->out.shape[0] * p->out.shape[1], SLIDE_COST(p));
}

static void average_pool_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const AveragePool *p = record;
    for (isize line = begin; line < end; line++) {
        isize row = line % p->out.shape[1];
        Slide s = SLIDE_ROW(p, line / p->out.shape[1], row);
        slide_any(&s, SUMMED);
        isize down = taps_within(row * p->stride_down, p->window_down, p->dilation_down, p->top, p->bottom);
        for (isize column = 0; column < s.width; column++) {
            float count =
                (float)(down * taps_within(column * s.stride, s.window_across, s.dilation, p->left, p->right));
            float *out = s.out + column * s.out_stride;
            for (isize left = s.channels; left > 0; left -= LANES, out += LANES)
                store_first(out, load_first(out, left) / count, left);
        }
    }
}

static void average_pool(Worker *worker, const AveragePool *p) {
    irc_parallel(worker, average_pool_rows, p, p->out.shape[0] * p->out.shape[1], SLIDE_COST(p));
}
