/* Layer norm and RMS norm over the middle axis of three. The scale and the bias lie along that axis. */
#include "columns.h"

static void normalize_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Normalize n = *(const Normalize *)record;
    isize count = n.x.shape[1];
    for (isize row = begin; row < end; row++) {
        const float *x = n.x.data + row * count;
        float *out = n.out.data + row * count, mean = n.centres ? row_sum(x, count, 0, false) / (float)count : 0;
        float factor = 1 / sqrtf(row_sum(x, count, mean, true) / (float)count + n.epsilon);
        for (isize at = 0, left = count; left > 0; at += LANES, left -= LANES) {
            vec y = (load_first(x + at, left) - mean) * factor;
            if (n.scale.data) y *= load_first(n.scale.data + at, left);
            if (n.bias.data) y += load_first(n.bias.data + at, left);
            store_first(out + at, y, left);
        }
    }
}

static void normalize_columns(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Normalize n = *(const Normalize *)record;
    for (isize item = begin; item < end; item++) {
        Strip s = strip_of(n.x.shape, item);
        const float *x = n.x.data + s.offset;
        float means[STRIP] = {0}, factors[STRIP];
        if (n.centres) column_means(x, s, means, false, (double)s.count, means);
        column_means(x, s, means, true, (double)s.count, factors);
        for (isize at = 0; at < STRIP; at += LANES)
            store(factors + at, 1 / square_root(load(factors + at) + n.epsilon));
        for (isize row = 0; row < s.count; row++) {
            for (isize at = 0, left = s.width; left > 0; at += LANES, left -= LANES) {
                vec y = (load_first(x + row * s.inner + at, left) - load(means + at)) * load(factors + at);
                if (n.scale.data) y *= n.scale.data[row];
                if (n.bias.data) y += n.bias.data[row];
                store_first(n.out.data + s.offset + row * s.inner + at, y, left);
            }
        }
    }
}

static void normalize(Worker *worker, const Normalize *n) {
    const isize *shape = n->x.shape;
    if (shape[2] == 1) irc_parallel(worker, normalize_rows, n, shape[0], shape[0] * (shape[1] + 50));
    else irc_parallel(worker, normalize_columns, n, count_strips(shape), count_pixels(shape));
}
