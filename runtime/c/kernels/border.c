/* Fills the padding around an image. */
#include "vectors.h"

static void fill_pixels(float *to, isize count, float value) {
    for (; count > 0; count -= LANES, to += LANES) store_first(to, splat(value), count);
}

static void fill_border(Worker *worker, const FillBorder *b) {
    (void)worker;
    isize height = b->out.shape[1], width = b->out.shape[2], channels = b->out.shape[3];
    for (isize line = 0; line < b->out.shape[0] * height; line++) {
        float *row = b->out.data + line * width * channels;
        bool is_padding = line % height < b->top || line % height >= height - b->bottom;
        fill_pixels(row, (is_padding ? width - b->right : b->left) * channels, b->value);
        fill_pixels(row + (width - b->right) * channels, b->right * channels, b->value);
    }
}
