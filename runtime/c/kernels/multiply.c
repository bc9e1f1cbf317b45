/* Products whose right operand is known only at run time. */
#include "product.h"

static void pack(Worker *worker, const Pack *p) {
    (void)worker;
    for (isize group = 0; group < p->x.shape[0]; group++)
        pack_panels(p->out.data + group * p->out.strides[0], p->x.data + group * p->x.strides[0], p->x.shape[1],
                    p->x.shape[2], p->x.strides[1], p->x.strides[2]);
}

/* An item is a strip of columns of one matrix, as wide as the widest tile. */
enum { STRIP_COLUMNS = 64 };

static void multiply_strips(Worker *worker, const void *record, isize begin, isize end) {
    const Multiply *m = record;
    isize depth = m->a.shape[3], width = m->out.shape[3], strips = divide_up(width, STRIP_COLUMNS);
    float *panels = irc_scratch(worker, depth * STRIP_COLUMNS);
    for (isize item = begin; panels && item < end; item++) {
        isize outer = item / strips / m->out.shape[1], inner = item / strips % m->out.shape[1];
        isize first = item % strips * STRIP_COLUMNS, columns = least(STRIP_COLUMNS, width - first);
        const float *b = PIXEL(m->b, outer, inner, 0) + first * m->b.strides[3];
        pack_panels(panels, b, depth, columns, m->b.strides[2], m->b.strides[3]);
        Product product = plain_product(panels, NULL, depth, columns);
        multiply_matrices(&product, (Matrices){.x = PIXEL(m->a, outer, inner, 0),
                                               .x_stride = m->a.strides[2],
                                               .count = m->out.shape[2],
                                               .out = PIXEL(m->out, outer, inner, 0) + first,
                                               .out_stride = m->out.strides[2]});
    }
}

static void multiply(Worker *worker, const Multiply *m) {
    isize strips = m->out.shape[0] * m->out.shape[1] * divide_up(m->out.shape[3], STRIP_COLUMNS);
    isize cost = strips * (m->out.shape[2] + 8) * least(m->a.shape[3], 1 << 16) * STRIP_COLUMNS / (2 * LANES);
    irc_parallel(worker, multiply_strips, m, m->out.shape[2] ? strips : 0, cost);
}
