/* Depthwise convolution and max pooling: windows that treat each channel alone. */
#include "steps.h"

/* The pixels that are summed together. Seven divides the widths of most image models. */
enum { GROUP = 7 };

typedef struct {
    Image x; /* its strides lead from one window to the next */
    const isize *taps;
    isize tap_count;
    const float *weights, *bias; /* a row of weights per tap, or none for the maximum */
    Result result;
} Window;

/* One vector of channels for `count` pixels of a row. `count` and `pools` are constants. */
INLINE void slide(const Window *w, isize image, isize row, isize column, isize channel, isize lanes,
                  int count, bool pools) {
    const Result *y = &w->result;
    const float *x = pixel(&w->x, image, row, column) + channel;
    vec sums[GROUP], start = pools ? splat(-INFINITY) : w->bias ? load_first(w->bias + channel, lanes) : splat(0);
    UNROLLED for (int i = 0; i < count; i++) sums[i] = start;
    for (isize tap = 0; tap < w->tap_count; tap++) {
        vec weight = pools ? start : load_first(w->weights + tap * y->channels + channel, lanes);
        UNROLLED for (int i = 0; i < count; i++) {
            vec value = load_first(x + w->taps[tap] + i * w->x.column, lanes);
            sums[i] = pools ? maximum(sums[i], value) : multiply_add(value, weight, sums[i]);
        }
    }
    if (!pools && y->residual.data) {
        UNROLLED for (int i = 0; i < count; i++)
            sums[i] += load_first(pixel(&y->residual, image, row, column + i) + channel, lanes);
    }
    float *out = pixel(&y->out, image, row, column) + channel, low = y->low, high = y->high;
    isize stride = y->out.column;
    UNROLLED for (int i = 0; i < count; i++) store_first(out + i * stride, clamp(sums[i], low, high), lanes);
}

/* The last group of pixels overlaps the one before, which is cheaper than a narrower one. */
INLINE void slide_along(const Window *w, isize image, isize row, int count, bool pools) {
    isize width = w->result.width, channels = w->result.channels;
    for (isize next = 0; next < width; next += count) {
        isize column = least(next, width - count), channel = 0;
        for (; channel + LANES <= channels; channel += LANES)
            slide(w, image, row, column, channel, LANES, count, pools);
        if (channel < channels) slide(w, image, row, column, channel, channels % LANES, count, pools);
    }
}

static void slide_rows(const void *record, isize begin, isize end) {
    const Window w = *(const Window *)record;
    for (isize line = begin; line < end; line++) {
        isize image = line / w.result.height, row = line % w.result.height;
        bool is_wide = w.result.width >= GROUP;
        if (w.weights) is_wide ? slide_along(&w, image, row, GROUP, false) : slide_along(&w, image, row, 1, false);
        else is_wide ? slide_along(&w, image, row, GROUP, true) : slide_along(&w, image, row, 1, true);
    }
}

EXPORT void slide_window(const Window *w) {
    const Result *y = &w->result;
    isize lines = y->batch * y->height;
    parallel(slide_rows, w, lines, lines * y->width * divide_up(y->channels, LANES) * (w->tap_count + 4));
}
