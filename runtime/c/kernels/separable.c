/* A depthwise convolution with the 1x1 convolutions on either side, row by row, so that the wide tensors between
   them never leave the cache. Either neighbour may be absent. */
#include "product.h"
#include "slide.h"

/* Puts a row of the depthwise layer's input, counted with the padding, between the zeros of its place in the ring. */
static void fill_ring_row(const Separable *s, isize image, isize padded_row, float *to) {
    isize row = padded_row - s->top, width = s->x.shape[2], channels = s->weights.shape[1];
    if (row < 0 || row >= s->x.shape[1]) {
        memset(to, 0, sizeof(float) * (size_t)(width * channels));
    } else if (s->expansion.data) {
        Product product = plain_product(s->expansion.data, s->expansion_bias.data, s->x.shape[3], channels);
        product.activation = s->expansion_activation;
        multiply_matrices(&product, (Matrices){.x = PIXEL(s->x, image, row, 0),
                                               .x_stride = s->x.strides[2],
                                               .out = to,
                                               .out_stride = channels,
                                               .count = width});
    } else {
        for (isize column = 0; column < width; column++)
            for (isize at = 0; at < channels; at += LANES)
                store_first(to + column * channels + at,
                            load_first(PIXEL(s->x, image, row, column) + at, channels - at), channels - at);
    }
}

static void separable_rows(Worker *worker, const void *record, isize begin, isize end) {
    const Separable *s = record;
    isize channels = s->weights.shape[1], width = s->out.shape[2], height = s->out.shape[1];
    isize line = round_up((s->left + s->x.shape[2] + s->right) * channels, PANEL), ring = s->window_down * line;
    float *rows = irc_scratch(worker, ring + width * channels);
    if (!rows) return;
    for (float *row = rows; row < rows + ring; row += line) {
        memset(row, 0, sizeof(float) * (size_t)(s->left * channels));
        memset(row + (s->left + s->x.shape[2]) * channels, 0, sizeof(float) * (size_t)(s->right * channels));
    }
    Product projection = plain_product(s->projection.data, s->projection_bias.data, channels, s->out.shape[3]);
    projection.activation = s->projection_activation;
    for (isize item = begin, filled = 0; item < end; item++) {
        isize image = item / height, row = item % height, top = row * s->stride_down;
        for (filled = row ? most(filled, top) : 0; filled < top + s->window_down; filled++)
            fill_ring_row(s, image, filled, rows + filled % s->window_down * line + s->left * channels);
        Matrices last = {
            .x = rows + ring,
            .x_stride = channels,
            .count = width,
            .residual = s->residual.data ? PIXEL(s->residual, image, row, 0) : NULL,
            .residual_stride = s->residual.strides[2],
            .out = PIXEL(s->out, image, row, 0),
            .out_stride = s->out.strides[2],
        };
        Slide slide = {
            .x = rows,
            .top = top % s->window_down * line,
            .down = line,
            .ring = ring,
            .pixel = channels,
            .weights = s->weights.data,
            .bias = s->bias.data,
            .width = width,
            .channels = channels,
            .window_down = s->window_down,
            .window_across = s->window_across,
            .stride = s->stride_across,
            .dilation = 1,
            .low = low_bound(s->activation),
            .high = high_bound(s->activation),
            .out = rows + ring,
            .out_stride = channels,
        };
        if (!projection.panels) {
            slide.out = last.out, slide.out_stride = last.out_stride;
            slide.residual = last.residual, slide.residual_stride = last.residual_stride;
        }
        convolve_row(&slide, s->activation);
        if (projection.panels) multiply_matrices(&projection, last);
    }
}

/* Each piece fills the ring anew, so there are only two for a thread. */
static void separable(Worker *worker, const Separable *s) {
    isize pieces = least(2 * worker->context->threads, count_pixels(s->out.shape) / 64);
    irc_parallel(worker, separable_rows, s, s->out.shape[0] * s->out.shape[1], pieces * CYCLES_PER_PIECE);
}
