/* Max and average pooling of a padded image of uint8 values. */
#include "quantized.h"
#include "windows.h"

static void max_pool_quantized_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const MaxPoolQuantized p = *(const MaxPoolQuantized *)record;
    isize down = p.x.strides[1] * p.dilation_down, across = p.x.strides[2] * p.dilation_across;
    for (isize line = begin; line < end; line++) {
        isize image = line / p.out.shape[1], row = line % p.out.shape[1];
        for (isize column = 0; column < p.out.shape[2]; column++) {
            const uint8_t *x = PIXEL(p.x, image, row * p.stride_down, column * p.stride_across);
            uint8_t *out = PIXEL(p.out, image, row, column);
            for (isize left = p.out.shape[3]; left > 0; left -= BYTE_LANES, x += BYTE_LANES, out += BYTE_LANES) {
                ivec peak = {0};
                for (isize i = 0; i < p.window_down; i++)
                    for (isize j = 0; j < p.window_across; j++)
                        peak = max_bytes(peak, load_bytes(x + i * down + j * across, left));
                store_bytes(out, peak, left);
            }
        }
    }
}

static void max_pool_quantized(Worker *worker, const MaxPoolQuantized *p) {
    irc_parallel(worker, max_pool_quantized_rows, p, p->out.shape[0] * p->out.shape[1], SLIDE_COST(p) / 4);
}

/* The steps of `count` channels, summed over the window at `x`. The padding holds the zero point. */
INLINE void sum_window(const AveragePoolQuantized *p, const uint8_t *x, isize count, vec *steps) {
    isize down = p->x.strides[1] * p->dilation_down, across = p->x.strides[2] * p->dilation_across;
    ivec sums[4];
    UNROLLED for (int v = 0; v < 4; v++) sums[v] = (ivec){0} - (int32_t)(p->x_zero * p->window_down * p->window_across);
    for (isize i = 0; i < p->window_down; i++) {
        for (isize j = 0; j < p->window_across; j++) {
            UNROLLED for (int v = 0; v < 4; v++)
                if (v * LANES < count) sums[v] += widen_first(x + i * down + j * across + v * LANES, count - v * LANES);
        }
    }
    UNROLLED for (int v = 0; v < 4; v++) steps[v] = from_int32((vec)sums[v]);
}

static void average_pool_quantized_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const AveragePoolQuantized p = *(const AveragePoolQuantized *)record;
    Encoder encoder = make_encoder(p.zero, p.low, p.high);
    for (isize line = begin; line < end; line++) {
        isize image = line / p.out.shape[1], row = line % p.out.shape[1];
        isize down = taps_within(row * p.stride_down, p.window_down, p.dilation_down, p.top, p.bottom);
        for (isize column = 0; column < p.out.shape[2]; column++) {
            isize across = taps_within(column * p.stride_across, p.window_across, p.dilation_across, p.left, p.right);
            float count = (float)most(down * across, 1);
            const uint8_t *x = PIXEL(p.x, image, row * p.stride_down, column * p.stride_across);
            uint8_t *out = PIXEL(p.out, image, row, column);
            for (isize left = p.out.shape[3]; left > 0; left -= BYTE_LANES, x += BYTE_LANES, out += BYTE_LANES) {
                vec steps[4];
                sum_window(&p, x, left, steps);
                UNROLLED for (int v = 0; v < 4; v++) steps[v] = steps[v] * p.multiplier / count;
                store_bytes(out, encode(encoder, steps, 4), left);
            }
        }
    }
}

static void average_pool_quantized(Worker *worker, const AveragePoolQuantized *p) {
    irc_parallel(worker, average_pool_quantized_rows, p, p->out.shape[0] * p->out.shape[1], SLIDE_COST(p));
}
