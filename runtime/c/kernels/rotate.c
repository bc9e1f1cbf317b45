/* Rotary positions. The tables have an entry for each element that turns, and the rest of a row is copied. */
#include "shuffles.h"

INLINE void rotate_halves(float *out, const float *x, const float *cos, const float *sin, isize half) {
    for (isize at = 0, left = half; left > 0; at += LANES, left -= LANES) {
        vec a = load_first(x + at, left), b = load_first(x + half + at, left);
        store_first(out + at, a * load_first(cos + at, left) - b * load_first(sin + at, left), left);
        store_first(out + half + at, b * load_first(cos + half + at, left) + a * load_first(sin + half + at, left),
                    left);
    }
}

INLINE void rotate_neighbours(float *out, const float *x, const float *cos, const float *sin, isize width) {
    vec signs = zip_low(splat(-1), splat(1));
    for (isize at = 0, left = width; left > 0; at += LANES, left -= LANES) {
        vec own = load_first(x + at, left), turned = swap_neighbours(own) * signs;
        store_first(out + at, own * load_first(cos + at, left) + turned * load_first(sin + at, left), left);
    }
}

static void rotate_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Rotate r = *(const Rotate *)record;
    const isize *shape = r.x.shape, width = r.cos.shape[3];
    isize image = begin / shape[2] / shape[1], row = begin / shape[2] % shape[1], column = begin % shape[2];
    for (isize item = begin; item < end; item++) {
        const float *x = PIXEL(r.x, image, row, column);
        const float *cos = PIXEL(r.cos, image, row, column), *sin = PIXEL(r.sin, image, row, column);
        float *out = PIXEL(r.out, image, row, column);
        if (r.interleaved) rotate_neighbours(out, x, cos, sin, width);
        else rotate_halves(out, x, cos, sin, width / 2);
        for (isize at = width, left = shape[3] - width; left > 0; at += LANES, left -= LANES)
            store_first(out + at, load_first(x + at, left), left);
        if (++column == shape[2]) column = 0, row++;
        if (row == shape[1]) row = 0, image++;
    }
}

static void rotate(Worker *worker, const Rotate *r) {
    isize rows = count_pixels(r->x.shape);
    irc_parallel(worker, rotate_rows, r, rows, rows * (r->x.shape[3] / 4 + 10));
}
