/* Depthwise convolution. */
#include "slide.h"

/* The floats of a window's rows that stay in the first-level cache until the next row of results needs them. */
enum { WINDOW_FLOATS = 5 << 10, MIN_CHANNELS = 64 };

static void depthwise_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Depthwise *d = record;
    isize channels = d->out.shape[3], fitting = WINDOW_FLOATS / most(d->window_down * d->x.shape[2], 1);
    isize step = fitting < MIN_CHANNELS || d->window_down == 1 ? channels : fitting / PANEL * PANEL;
    for (isize first = 0; first < channels; first += step) {
        for (isize line = begin; line < end; line++) {
            isize image = line / d->out.shape[1], row = line % d->out.shape[1];
            Slide s = SLIDE_ROW(d, image, row);
            s.x += first, s.out += first, s.channels = least(step, channels - first);
            s.weights = d->weights.data + first, s.tap_stride = channels;
            s.bias = d->bias.data ? d->bias.data + first : NULL;
            s.low = low_bound(d->activation), s.high = high_bound(d->activation);
            if (d->residual.data)
                s.residual = PIXEL(d->residual, image, row, 0) + first, s.residual_stride = d->residual.strides[2];
            convolve_row(&s, d->activation);
        }
    }
}

static void depthwise(Worker *worker, const Depthwise *d) {
    irc_parallel(worker, depthwise_rows, d, d->out.shape[0] * d->out.shape[1], SLIDE_COST(d));
}
