/* A depthwise convolution with the 1x1 convolutions on either side, row by row, so that the wide tensors between
   them never leave the cache. Either neighbour may be absent. */
#include "product.h"
#include "slide.h"

/* The words of scratch memory for a neighbour's weights in bfloat16. */
INLINE isize rounded_weight_words(ConstFloats4 panels) {
    return panels.shape[1] * panel_words(FORMAT_BFLOAT16, panels.shape[2]);
}

/* A neighbour's product. With room for `rounded` rows it is in bfloat16, and its weights go to `room`. */
static Product pointwise(ConstFloats4 panels, const float *bias, isize columns, float *rounded, float *room) {
    Product product = plain_product(panels.data, bias, panels.shape[2], columns);
#if HAS_BFLOAT16
    if (!IRC_USES_WIDEN || !rounded || !panels.data) return product;
    for (isize index = 0; index < panels.shape[1]; index++) {
        Panel panel = {&product.encoding, panels.data, index * panels.strides[1], index * PANEL};
        round_panel(panel, 0, product.run, room + index * panel_words(FORMAT_BFLOAT16, product.run));
    }
    product.panels = room, product.encoding.format = FORMAT_BFLOAT16, product.rounded = rounded;
#else
    (void)rounded, (void)room;
#endif
    return product;
}

/* Puts a row of the depthwise layer's input, counted with the padding, between the zeros of its place in the ring. */
static void fill_ring_row(const Separable *s, const Product *expansion, isize image, isize padded_row, float *to) {
    isize row = padded_row - s->top, width = s->x.shape[2], channels = s->weights.shape[1];
    if (row < 0 || row >= s->x.shape[1]) {
        memset(to, 0, sizeof(float) * (size_t)(width * channels));
    } else if (s->expansion.data) {
        multiply_matrices(expansion, (Matrices){.x = PIXEL(s->x, image, row, 0),
                                                .x_stride = s->x.strides[2],
                                                .out = to,
                                                .out_stride = channels,
                                                .count = width});
    } else if (s->x.strides[2] == channels) {
        memcpy(to, PIXEL(s->x, image, row, 0), sizeof(float) * (size_t)(width * channels));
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
    isize floats = ring + round_up(width * channels, PANEL), expansion_words = 0, weight_words = 0, row_words = 0;
    if (uses_bfloat16(worker, s->in_bfloat16)) {
        expansion_words = rounded_weight_words(s->expansion);
        weight_words = expansion_words + rounded_weight_words(s->projection);
        row_words = least(most(width, s->x.shape[2]), BLOCK_ROWS) * rounded_words(most(channels, s->x.shape[3]));
    }
    float *rows = irc_scratch(worker, floats + weight_words + row_words);
    if (!rows) return;
    for (float *row = rows; row < rows + ring; row += line) {
        memset(row, 0, sizeof(float) * (size_t)(s->left * channels));
        memset(row + (s->left + s->x.shape[2]) * channels, 0, sizeof(float) * (size_t)(s->right * channels));
    }
    float *room = rows + floats, *rounded = row_words ? room + weight_words : NULL;
    Product expansion = pointwise(s->expansion, s->expansion_bias.data, channels, rounded, room);
    Product projection =
        pointwise(s->projection, s->projection_bias.data, s->out.shape[3], rounded, room + expansion_words);
    expansion.writes_to_cache = true;
    expansion.activation = s->expansion_activation, projection.activation = s->projection_activation;
    /* The depthwise layer rounds its results itself, if they need no further step and fill whole vectors. */
    projection.comes_rounded = is_rounded(&projection) && !needs_pass(s->activation) && channels % LANES == 0;
    isize middle_stride = projection.comes_rounded ? channels / 2 : channels;
    for (isize item = begin, filled = 0; item < end; item++) {
        isize image = item / height, row = item % height, top = row * s->stride_down;
        for (filled = row ? most(filled, top) : 0; filled < top + s->window_down; filled++)
            fill_ring_row(s, &expansion, image, filled, rows + filled % s->window_down * line + s->left * channels);
        Matrices last = {
            .x = rows + ring,
            .x_stride = middle_stride,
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
            .tap_stride = channels,
            .window_down = s->window_down,
            .window_across = s->window_across,
            .stride = s->stride_across,
            .dilation = 1,
            .low = low_bound(s->activation),
            .high = high_bound(s->activation),
            .out = rows + ring,
            .out_stride = middle_stride,
            .rounds = projection.comes_rounded,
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
