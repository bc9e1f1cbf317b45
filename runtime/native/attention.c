/* Scaled dot-product attention, one head and one block of queries at a time, so that the scores stay in cache. */
#include "product.h"
#include "rows.h"

enum { QUERY_BLOCK = 48 };

/* Each array is an Image of `[batch, head, position, feature]`. The mask's data may be null. */
typedef struct {
    Image query, key, value, mask, out;
    isize batch, heads, queries, keys, depth, value_depth;
    double scale;
} Attention;

static void attend_heads(const void *record, isize begin, isize end) {
    const Attention a = *(const Attention *)record;
    isize width = round_up(a.keys, LANES), value_floats = a.keys * round_up(a.value_depth, LANES);
    float *keys = scratch(OPERANDS, (a.depth + QUERY_BLOCK) * width + value_floats);
    if (!keys) return;
    float *values = keys + a.depth * width, *scores = values + value_floats;
    for (isize item = begin; item < end; item++) {
        isize image = item / a.heads, head = item % a.heads;
        pack_panels(keys, pixel(&a.key, image, head, 0), a.depth, a.keys, 1, a.key.column);
        for (isize at = 0; at < a.depth * width; at += LANES) store(keys + at, load(keys + at) * (float)a.scale);
        pack_panels(values, pixel(&a.value, image, head, 0), a.keys, a.value_depth, a.value.column, 1);
        for (isize first = 0; first < a.queries; first += QUERY_BLOCK) {
            isize rows = least(QUERY_BLOCK, a.queries - first);
            multiply_matrices((Matrices){
                .x = pixel(&a.query, image, head, first), .x_stride = a.query.column, .panels = keys,
                .out = scores, .out_stride = width, .rows = rows, .depth = a.depth, .columns = a.keys});
            for (isize row = 0; a.mask.data && row < rows; row++) {
                const float *mask = pixel(&a.mask, image, head, first + row);
                float *line = scores + row * width;
                for (isize at = 0, left = a.keys; left > 0; at += LANES, left -= LANES)
                    store(line + at, load_first(line + at, left) + load_first(mask + at, left));
            }
            for (isize row = 0; row < rows; row++) softmax_row(scores + row * width, scores + row * width, a.keys);
            multiply_matrices((Matrices){
                .x = scores, .x_stride = width, .panels = values, .out = pixel(&a.out, image, head, first),
                .out_stride = a.out.column, .rows = rows, .depth = a.keys, .columns = a.value_depth});
        }
    }
}

EXPORT void attend(const Attention *a) {
    isize heads = a->batch * a->heads;
    parallel(attend_heads, a, heads, heads * a->queries * a->keys * (a->depth + a->value_depth + 32) / 32);
}
