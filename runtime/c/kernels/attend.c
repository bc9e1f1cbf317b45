/* Scaled dot-product attention, one head and one block of queries at a time, so that the scores stay in cache.
   Each view is `[batch, head, position, feature]`. */
#include "product.h"
#include "rows.h"

enum { QUERY_BLOCK = 48 };

static void attend_heads(Worker *worker, const void *record, isize begin, isize end) {
    const Attend *a = record;
    isize queries = a->out.shape[2], key_count = a->key.shape[2], depth = a->key.shape[3], features = a->out.shape[3];
    isize width = round_up(key_count, PANEL), value_floats = key_count * round_up(features, PANEL);
    float *keys = irc_scratch(worker, (depth + QUERY_BLOCK) * width + value_floats);
    if (!keys) return;
    float *values = keys + depth * width, *scores = values + value_floats;
    Product by_keys = plain_product(keys, NULL, depth, key_count),
            by_values = plain_product(values, NULL, key_count, features);
    for (isize item = begin; item < end; item++) {
        isize image = item / a->out.shape[1], head = item % a->out.shape[1];
        pack_panels(keys, PIXEL(a->key, image, head, 0), depth, key_count, a->key.strides[3], a->key.strides[2]);
        for (isize at = 0; at < depth * width; at += LANES) store(keys + at, load(keys + at) * a->scale);
        pack_panels(values, PIXEL(a->value, image, head, 0), key_count, features, a->value.strides[2],
                    a->value.strides[3]);
        for (isize first = 0; first < queries; first += QUERY_BLOCK) {
            isize rows = least(QUERY_BLOCK, queries - first);
            multiply_matrices(&by_keys, (Matrices){.x = PIXEL(a->query, image, head, first),
                                                   .x_stride = a->query.strides[2],
                                                   .residual = a->mask.data ? PIXEL(a->mask, image, head, first) : NULL,
                                                   .residual_stride = a->mask.strides[2],
                                                   .out = scores,
                                                   .out_stride = width,
                                                   .count = rows});
            for (float *row = scores; row < scores + rows * width; row += width) {
                softmax_row(row, row, key_count);
                if (a->zero_nan_rows && *row != *row) memset(row, 0, sizeof(float) * (size_t)key_count);
            }
            multiply_matrices(&by_values, (Matrices){.x = scores,
                                                     .x_stride = width,
                                                     .out = PIXEL(a->out, image, head, first),
                                                     .out_stride = a->out.strides[2],
                                                     .count = rows});
        }
    }
}

static void attend(Worker *worker, const Attend *a) {
    isize cost =
        count_pixels(a->out.shape) * least(a->key.shape[2] * (a->key.shape[3] + a->out.shape[3] + 32) / 32, 1 << 20);
    irc_parallel(worker, attend_heads, a, a->out.shape[0] * a->out.shape[1], cost);
}
