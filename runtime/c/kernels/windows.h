/* What the kernels that slide a window share, on floats and on quantised values. */
#pragma once

/* How many taps of a window that starts at `start` lie from `first` up to `end`. */
INLINE isize taps_within(isize start, isize taps, isize dilation, isize first, isize end) {
    isize before = divide_up(most(first - start, 0), dilation), reached = divide_up(most(end - start, 0), dilation);
    return most(least(reached, taps) - before, 0);
}

#define SLIDE_COST(layer)                                                         \
    (count_pixels((layer)->out.shape) * divide_up((layer)->out.shape[3], LANES) * \
     (least((layer)->window_down * (layer)->window_across, 1 << 16) + 4))
