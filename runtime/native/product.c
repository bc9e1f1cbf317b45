/* Dense layers and convolutions, as products with packed weights. */
#include "product.h"

/* A panel is used this many rows at a time, so that they stay in cache while all tiles pass over them. */
enum { PASS_DEPTH = 512 };

/* Up to BLOCK_ROWS rows. The last is repeated to fill a tile, which then stores the same values twice. */
typedef struct {
    isize count, columns;
    bool has_residual;
    float low, high;
    const float *x[BLOCK_ROWS + TALLEST_TILE], *residual[BLOCK_ROWS + TALLEST_TILE];
    float *out[BLOCK_ROWS + TALLEST_TILE];
} Rows;

/* One pass over part of a panel's depth. */
typedef struct {
    const Rows *rows;
    const float *weights, *bias;
    const isize *taps;
    isize tap_count, start, length, column;
    bool is_first, is_last;
    float *partial_sums;
    uintptr_t ahead, ahead_step; /* the next pass's weights, which are fetched from memory during this one */
} Pass;

INLINE void finish_tile(const Pass *p, isize row, int height, int vectors, bool integer, vec sums[][PANEL_VECTORS]) {
    const Rows *rows = p->rows;
    isize column = p->column, last_lanes = rows->columns - column - (vectors - 1) * LANES;
    float low = rows->low, high = rows->high;
    if (!integer && rows->has_residual) {
        UNROLLED for (int r = 0; r < height; r++) {
            const float *residual = rows->residual[row + r] + column;
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] += load_first(residual + v * LANES, v + 1 < vectors ? LANES : last_lanes);
        }
    }
    UNROLLED for (int r = 0; r < height; r++) {
        float *out = rows->out[row + r] + column;
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec value = integer ? sums[r][v] : clamp(sums[r][v], low, high);
            store_first(out + v * LANES, value, v + 1 < vectors ? LANES : last_lanes);
        }
    }
}

/* The micro-kernel. `height`, `vectors` and `integer` are constants, so that the sums live in registers. */
INLINE void multiply_tile(Pass *p, isize row, int height, int vectors, bool integer) {
    vec sums[TALLEST_TILE][PANEL_VECTORS];
    const float *from = p->is_first ? p->bias : p->partial_sums + row * PANEL, *weights = p->weights;
    isize from_stride = p->is_first ? 0 : PANEL, length = p->length;
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = load(from + r * from_stride + v * LANES);

    /* The results' and residuals' cache lines arrive while the sums are computed. */
    for (int r = 0; p->is_last && r < height; r++) {
        const float *out = p->rows->out[row + r] + p->column;
        const float *residual = p->rows->has_residual ? p->rows->residual[row + r] + p->column : out;
        UNROLLED for (int at = 0; at < vectors * LANES; at += 16)
            __builtin_prefetch(out + at, 0, 2), __builtin_prefetch(residual + at, 0, 2);
    }

    uintptr_t ahead = p->ahead, ahead_step = p->ahead_step;
    for (isize tap = 0; tap < p->tap_count; tap++) {
        const float *x[TALLEST_TILE];
        UNROLLED for (int r = 0; r < height; r++) x[r] = p->rows->x[row + r] + p->taps[tap] + p->start;
        for (isize k = 0; k < length; k++, weights += vectors * LANES, ahead += ahead_step) {
            vec w[PANEL_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++) w[v] = load(weights + v * LANES);
            __builtin_prefetch((const void *)ahead, 0, 2);
            UNROLLED for (int r = 0; r < height; r++) {
                vec a = integer ? splat_bits(x[r] + k) : splat(x[r][k]);
                UNROLLED for (int v = 0; v < vectors; v++)
                    sums[r][v] = integer ? multiply_add_pairs(a, w[v], sums[r][v]) : multiply_add(a, w[v], sums[r][v]);
            }
        }
    }
    p->ahead = ahead;

    if (p->is_last) {
        finish_tile(p, row, height, vectors, integer, sums);
        return;
    }
    float *to = p->partial_sums + row * PANEL;
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < vectors; v++) store(to + r * PANEL + v * LANES, sums[r][v]);
}

INLINE void multiply_tiles(Pass *p, int vectors, bool integer) {
    /* An integer product needs a spare register, which AVX2 has only with shorter tiles. */
    int height = integer && LANES < 16 ? 4 : 2 * vectors <= PANEL_VECTORS ? TALLEST_TILE : 6;
    isize row = 0, count = p->rows->count;
    p->ahead_step = least(64, divide_up(4 * PANEL, divide_up(count, height)));
    for (; count - row >= height - 1; row += height) multiply_tile(p, row, height, vectors, integer);
    for (; !integer && count - row >= 3; row += 4) multiply_tile(p, row, 4, vectors, integer);
    for (; row < count; row += 2) multiply_tile(p, row, 2, vectors, integer);
}

#define DEFINE_PASSES(vectors)                                                          \
    static void float_pass_##vectors(Pass *p) { multiply_tiles(p, vectors, false); }    \
    static void integer_pass_##vectors(Pass *p) { multiply_tiles(p, vectors, true); }

DEFINE_PASSES(1)
DEFINE_PASSES(2)
#if LANES == 16
DEFINE_PASSES(3)
DEFINE_PASSES(4)
#endif

static void (*const PASSES[][2])(Pass *) = {
    {float_pass_1, integer_pass_1}, {float_pass_2, integer_pass_2},
#if LANES == 16
    {float_pass_3, integer_pass_3}, {float_pass_4, integer_pass_4},
#endif
};

static void multiply_panel(const Weights *w, const Rows *rows, isize column, float *partial_sums) {
    isize columns = least(PANEL, rows->columns - column), width = round_up(columns, LANES);
    const float *panel = w->panels + column * w->depth;
    float bias[PANEL];
    const float *given = w->depth > w->tap_count * w->run ? panel + (w->depth - 1) * width
                         : w->bias                        ? w->bias + column
                                                          : NULL;
    for (isize at = 0; at < width; at += LANES)
        store(bias + at, given ? load_first(given + at, columns - at) : splat(0));

    /* A pass covers several whole taps, or a part of one. */
    bool is_long = w->run > PASS_DEPTH;
    isize length = is_long ? divide_up(w->run, divide_up(w->run, PASS_DEPTH)) : w->run;
    isize taps = is_long ? 1 : w->depth <= PASS_DEPTH ? w->tap_count : PASS_DEPTH / w->run;
    Pass p = {.rows = rows, .weights = panel, .bias = bias, .column = column, .partial_sums = partial_sums};
    for (isize tap = 0; tap < w->tap_count; tap += taps) {
        for (p.start = 0; p.start < w->run; p.start += length) {
            p.taps = w->taps + tap, p.tap_count = least(taps, w->tap_count - tap);
            p.length = least(length, w->run - p.start);
            p.is_first = p.weights == panel;
            p.is_last = tap + taps >= w->tap_count && p.start + length >= w->run;
            const float *next = p.weights + p.tap_count * p.length * width;
            p.ahead = (uintptr_t)next;
            PASSES[width / LANES - 1][w->integer](&p);
            p.weights = next;
        }
    }
}

static void multiply_block(const Weights *w, Rows *rows, isize first_column, isize end_column) {
    float *partial_sums = NULL;
    if (w->depth > PASS_DEPTH && !(partial_sums = scratch(PARTIAL_SUMS, (BLOCK_ROWS + TALLEST_TILE) * PANEL))) return;
    isize last = rows->count - 1;
    rows->x[last + 1] = rows->x[last], rows->out[last + 1] = rows->out[last];
    if (rows->has_residual) rows->residual[last + 1] = rows->residual[last];
    for (isize column = first_column; column < end_column; column += PANEL)
        multiply_panel(w, rows, column, partial_sums);
}

void multiply_matrices(Matrices m) {
    Weights w = {m.panels, m.depth, m.bias, .taps = &(isize){0}, .tap_count = 1, .run = m.depth};
    Rows rows;
    rows.columns = m.columns, rows.has_residual = false, rows.low = -INFINITY, rows.high = INFINITY;
    for (isize first = 0; first < m.rows; first += BLOCK_ROWS) {
        rows.count = least(BLOCK_ROWS, m.rows - first);
        for (isize r = 0; r < rows.count; r++)
            rows.x[r] = m.x + (first + r) * m.x_stride, rows.out[r] = m.out + (first + r) * m.out_stride;
        multiply_block(&w, &rows, 0, m.columns);
    }
}

void pack_panels(float *panels, const float *from, isize rows, isize columns, isize row_stride, isize column_stride) {
    for (isize first = 0; first < columns; first += PANEL) {
        isize count = least(PANEL, columns - first), width = round_up(count, LANES);
        for (isize row = 0; row < rows; row++, panels += width) {
            const float *source = from + row * row_stride + first * column_stride;
            store(panels + width - LANES, splat(0));
            if (column_stride == 1)
                for (isize at = 0; at < count; at += LANES) store(panels + at, load_first(source + at, count - at));
            else
                for (isize at = 0; at < count; at++) panels[at] = source[at * column_stride];
        }
    }
}

/* An item is one panel for one block of pixels. */
typedef struct {
    const Convolution *layer;
    isize pixels, block_rows, panels;
} ConvolutionItems;

static void point_at_pixels(const Convolution *c, isize first, Rows *rows) {
    const Result *y = &c->result;
    isize column = first % y->width, row = first / y->width % y->height, image = first / y->width / y->height;
    for (isize at = 0; at < rows->count; column = 0) {
        isize count = least(y->width - column, rows->count - at);
        const float *x = pixel(&c->x, image, row, column);
        float *out = pixel(&y->out, image, row, column);
        for (isize i = 0; i < count; i++)
            rows->x[at + i] = x + i * c->x.column, rows->out[at + i] = out + i * y->out.column;
        for (isize i = 0; rows->has_residual && i < count; i++)
            rows->residual[at + i] = pixel(&y->residual, image, row, column + i);
        at += count;
        if (++row == y->height) row = 0, image++;
    }
}

static void convolve_items(const void *record, isize begin, isize end) {
    const ConvolutionItems *items = record;
    const Result *y = &items->layer->result;
    Rows rows;
    rows.columns = y->channels, rows.has_residual = y->residual.data, rows.low = y->low, rows.high = y->high;
    while (begin < end) {
        isize first = begin / items->panels * items->block_rows, panel = begin % items->panels;
        isize panels = least(items->panels - panel, end - begin);
        rows.count = least(items->block_rows, items->pixels - first);
        point_at_pixels(items->layer, first, &rows);
        multiply_block(&items->layer->weights, &rows, panel * PANEL, (panel + panels) * PANEL);
        begin += panels;
    }
}

void run_convolution(const Convolution *c) {
    const Result *y = &c->result;
    isize pixels = y->batch * y->height * y->width, panels = divide_up(y->channels, PANEL);
    /* Weights that stay in cache cost little to read again, so short blocks keep the pixels in cache too. */
    isize most_rows = c->weights.depth * y->channels <= 1 << 17 ? 96 : BLOCK_ROWS;
    isize blocks = divide_up(pixels, most_rows);
    if (thread_count() > 1 && blocks * panels < 4 * thread_count()) blocks = round_up(blocks, thread_count());
    ConvolutionItems items = {c, pixels, round_up(divide_up(pixels, blocks), 24), panels};
    isize cost = pixels * (c->weights.depth + 8) * y->channels / (2 * LANES);
    parallel(convolve_items, &items, divide_up(pixels, items.block_rows) * panels, cost);
}

EXPORT void convolve(const Convolution *c) { run_convolution(c); }
