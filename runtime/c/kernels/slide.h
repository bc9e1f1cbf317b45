/* One row of a depthwise convolution or a pool: windows that treat each channel alone. */
#pragma once

#include "apply.h"
#include "windows.h"

/* The pixels that are summed together. Seven divides the widths of most image models. */
enum { GROUP = 7 };

typedef enum { WEIGHTED, SUMMED, LARGEST } Combination;

/* The rows of the window lie `down` apart from `x + top`, and wrap around at `x + ring`. */
typedef struct {
    const float *x, *weights, *bias, *residual;
    float *out;
    isize top, down, ring, pixel;
    isize window_down, window_across, stride, dilation;
    isize width, channels, tap_stride, out_stride, residual_stride;
    float low, high;
    bool rounds; /* to bfloat16, in whole vectors. `out_stride` still counts words */
} Slide;

/* One vector of channels for `count` pixels. Where `taps` and `stride` are constants, each input is loaded once. */
INLINE void slide_group(const Slide *s, isize column, isize channel, isize lanes, int count, Combination how, int taps,
                        int stride) {
    vec sums[GROUP], start = how == LARGEST ? splat(-INFINITY)
                             : s->bias      ? load_first(s->bias + channel, lanes)
                                            : splat(0);
    UNROLLED for (int i = 0; i < count; i++) sums[i] = start;
    isize pixel = s->pixel, tap_stride = s->tap_stride, weight_at = channel;
    for (isize row = 0, line = s->top; row < s->window_down; row++) {
        const float *x = s->x + line + column * s->stride * pixel + channel;
        if (taps) {
            vec weights[5];
            UNROLLED for (int tap = 0; tap < taps; tap++, weight_at += tap_stride)
                weights[tap] = load_first(s->weights + weight_at, lanes);
            UNROLLED for (int at = 0; at < (count - 1) * stride + taps; at++, x += pixel) {
                vec value = in_register(load_first(x, lanes));
                UNROLLED for (int tap = 0; tap < taps; tap++)
                    if (at >= tap && (at - tap) % stride == 0 && (at - tap) / stride < count)
                        sums[(at - tap) / stride] = multiply_add(value, weights[tap], sums[(at - tap) / stride]);
            }
        }
        for (isize tap = 0; !taps && tap < s->window_across; tap++, weight_at += tap_stride) {
            vec weight = how == WEIGHTED ? load_first(s->weights + weight_at, lanes) : start;
            UNROLLED for (int i = 0; i < count; i++) {
                vec value = load_first(x + (tap * s->dilation + i * s->stride) * pixel, lanes);
                sums[i] = how == WEIGHTED ? multiply_add(value, weight, sums[i])
                          : how == SUMMED ? sums[i] + value
                                          : maximum(sums[i], value);
            }
        }
        if ((line += s->down) == s->ring) line = 0;
    }
    if (how == WEIGHTED && s->residual) {
        UNROLLED for (int i = 0; i < count; i++)
            sums[i] += load_first(s->residual + (column + i) * s->residual_stride + channel, lanes);
    }
    float *out = s->out + column * s->out_stride + channel, low = s->low, high = s->high;
    isize out_stride = s->out_stride;
#if HAS_BFLOAT16
    if (IRC_USES_WIDEN && how == WEIGHTED && s->rounds) {
        uint16_t *to = (uint16_t *)(s->out + column * out_stride) + channel;
        UNROLLED for (int i = 0; i < count; i++) store_rounded(to + 2 * i * out_stride, clamp(sums[i], low, high));
        return;
    }
#endif
    UNROLLED for (int i = 0; i < count; i++)
        store_first(out + i * out_stride, how == WEIGHTED ? clamp(sums[i], low, high) : sums[i], lanes);
}

/* The last group of pixels overlaps the one before, which is cheaper than a narrower one. */
INLINE void slide_groups(const Slide *given, int count, Combination how, int taps, int stride) {
    const Slide s = *given;
    for (isize next = 0; next < s.width; next += count) {
        isize column = least(next, s.width - count), channel = 0;
        for (; channel + LANES <= s.channels; channel += LANES)
            slide_group(&s, column, channel, LANES, count, how, taps, stride);
        if (channel < s.channels) slide_group(&s, column, channel, s.channels & (LANES - 1), count, how, taps, stride);
    }
}

INLINE void slide_any(const Slide *s, Combination how) {
    if (s->width >= GROUP) slide_groups(s, GROUP, how, 0, 0);
    else slide_groups(s, 1, how, 0, 0);
}

SHARED void convolve_row(const Slide *s, Activation activation) {
    isize taps = s->width >= GROUP && s->dilation == 1 ? s->window_across : 0;
    if (taps == 3 && s->stride == 1) slide_groups(s, GROUP, WEIGHTED, 3, 1);
    else if (taps == 3 && s->stride == 2) slide_groups(s, GROUP, WEIGHTED, 3, 2);
    else if (taps == 5 && s->stride == 1) slide_groups(s, GROUP, WEIGHTED, 5, 1);
    else slide_any(s, WEIGHTED);
    activate(activation, (Target){s->out, s->out_stride, s->width, s->channels});
}

/* A row of a layer that has the fields of a window. */
#define SLIDE_ROW(layer, image, row)                                                                    \
    (Slide) {                                                                                           \
        .x = PIXEL((layer)->x, image, (row) * (layer)->stride_down, 0), .pixel = (layer)->x.strides[2], \
        .down = (layer)->x.strides[1] * (layer)->dilation_down, .ring = INT64_MAX,                      \
        .window_down = (layer)->window_down, .window_across = (layer)->window_across,                   \
        .stride = (layer)->stride_across, .dilation = (layer)->dilation_across,                         \
        .out = PIXEL((layer)->out, image, row, 0), .out_stride = (layer)->out.strides[2],               \
        .width = (layer)->out.shape[2], .channels = (layer)->out.shape[3]                               \
    }
