/* Depthwise convolution. */
#include "slide.h"

static void depthwise_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Depthwise *d = record;
    for (isize line = begin; line < end; line++) {
        isize image = line / d->out.shape[1], row = line % d->out.shape[1];
        Slide s = SLIDE_ROW(d, image, row);
        s.weights = d->weights.data, s.bias = d->bias.data;
        s.low = low_bound(d->activation), s.high = high_bound(d->activation);
        if (d->residual.data)
            s.residual = PIXEL(d->residual, image, row, 0), s.residual_stride = d->residual.strides[2];
        convolve_row(&s, d->activation);
    }
}

static void depthwise(Worker *worker, const Depthwise *d) {
    irc_parallel(worker, depthwise_rows, d, d->out.shape[0] * d->out.shape[1], SLIDE_COST(d));
}
