/* Matrix products with packed weights.

   The weights lie in panels: contiguous matrices of PANEL columns, the last padded with zeros. The left operand is
   never copied. A row of it is a pointer, read for `run` floats at each of several offsets (taps), which makes a
   convolution a product too. */
#pragma once

#include "apply.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    BLOCK_ROWS = 40 * TILE_ROWS,
    PASS_DEPTH = 512, /* so many rows of the weights stay in cache while all tiles pass over them */
    PASS_TAPS = 32
};

typedef struct {
    const float *panels, *bias;
    isize columns, run;
    isize taps_down, taps_across, tap_down, tap_across; /* their counts, and the offsets between them */
    Activation activation;
} Product;

typedef struct {
    isize count;
    bool has_residual;
    const float *x[BLOCK_ROWS], *residual[BLOCK_ROWS];
    float *out[BLOCK_ROWS];
} Rows;

/* One pass of all rows over a part of the depth, for one tile's width. Between passes the sums rest in `out`. */
typedef struct {
    const Rows *rows;
    const float *weights, *next_weights, *bias;
    isize panel_stride, column, last_lanes, tap_count, length;
    isize taps[PASS_TAPS];
    bool is_first, is_last;
    float low, high;
} Pass;

typedef void Sweep(const Pass *pass, int vectors);

INLINE isize lanes_of(const Pass *p, int vector, int vectors) { return vector + 1 < vectors ? LANES : p->last_lanes; }

/* The micro-kernel. `height`, `vectors` and `of_bytes` are constants, so that the sums live in registers.
   With `of_bytes`, each 32 bits of the operands are four bytes, and the sums are int32.
   Meanwhile it fetches weights of the next pass from `ahead`. */
INLINE void multiply_tile(const Pass *p, isize row, int height, int vectors, bool of_bytes, uintptr_t ahead,
                          uintptr_t ahead_step) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    const Rows *rows = p->rows;
    isize column = p->column, panel_stride = p->panel_stride, length = p->length;
    UNROLLED for (int r = 0; r < height; r++) {
        const float *from = p->is_first ? p->bias : rows->out[row + r] + column;
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = load_first(from + v * LANES, lanes_of(p, v, vectors));
    }

    /* The results' and residuals' cache lines arrive while the sums are computed. */
    for (int r = 0; p->is_last && r < height; r++) {
        const float *out = rows->out[row + r] + column;
        const float *residual = rows->has_residual ? rows->residual[row + r] + column : out;
        UNROLLED for (int at = 0; at < vectors * LANES; at += PANEL)
            __builtin_prefetch(out + at, 0, 2), __builtin_prefetch(residual + at, 0, 2);
    }

    const float *weights = p->weights;
    for (isize tap = 0; tap < p->tap_count; tap++) {
        const float *x[TILE_ROWS];
        UNROLLED for (int r = 0; r < height; r++) x[r] = rows->x[row + r] + p->taps[tap];
        for (isize k = 0; k < length; k++, weights += PANEL, ahead += ahead_step) {
            vec w[TILE_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++)
                w[v] = load(weights + v * LANES / PANEL * panel_stride + v * LANES % PANEL);
            __builtin_prefetch((const void *)ahead, 0, 2);
            UNROLLED for (int r = 0; r < height; r++) {
                vec a = of_bytes ? splat_bits(x[r] + k) : splat(x[r][k]);
                UNROLLED for (int v = 0; v < vectors; v++)
                    sums[r][v] = of_bytes ? (vec)dot_bytes((ivec)a, (ivec)w[v], (ivec)sums[r][v])
                                          : multiply_add(a, w[v], sums[r][v]);
            }
        }
    }

    if (!of_bytes && p->is_last && rows->has_residual) {
        UNROLLED for (int r = 0; r < height; r++) {
            const float *residual = rows->residual[row + r] + column;
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] += load_first(residual + v * LANES, lanes_of(p, v, vectors));
        }
    }
    float low = p->low, high = p->high;
    isize last_lanes = p->last_lanes;
    UNROLLED for (int r = 0; r < height; r++) {
        float *out = rows->out[row + r] + column;
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec value = of_bytes ? sums[r][v] : clamp(sums[r][v], low, high);
            store_first(out + v * LANES, value, v + 1 < vectors ? LANES : last_lanes);
        }
    }
}

/* Tiles of 6, 4, 2 and 1 rows make up any count. Two of 4 keep the multipliers busier than one of 6 and one of 2. */
INLINE void multiply_tiles(const Pass *p, int vectors, bool of_bytes) {
    int tallest = of_bytes ? BYTE_TILE_ROWS : TILE_ROWS, panels = (vectors * LANES + PANEL - 1) / PANEL;
    isize count = p->rows->count, rounds = most(count / (tallest * panels), 1);
    uintptr_t step = PANEL * sizeof(float) / (uintptr_t)rounds, share = step * (uintptr_t)(p->tap_count * p->length);
    for (isize row = 0, tile = 0; row < count; tile++) {
        /* The tiles take turns at the panels, and each round fetches a further share of them. */
        uintptr_t ahead = (uintptr_t)p->next_weights + (uintptr_t)(tile / panels) * share;
        ahead += (uintptr_t)(tile % panels * p->panel_stride) * sizeof(float);
        isize left = count - row;
        if (left >= tallest && !(tallest > 4 && left == 8))
            multiply_tile(p, row, tallest, vectors, of_bytes, ahead, step), row += tallest;
        else if (tallest > 4 && left >= 4) multiply_tile(p, row, 4, vectors, of_bytes, ahead, step), row += 4;
        else if (tallest > 2 && left >= 2) multiply_tile(p, row, 2, vectors, of_bytes, ahead, step), row += 2;
        else multiply_tile(p, row, 1, vectors, of_bytes, ahead, step), row += 1;
    }
}

INLINE void sweep_tiles(const Pass *p, int vectors, bool of_bytes) {
    if (vectors == 1) multiply_tiles(p, 1, of_bytes);
    else if (vectors == 2) multiply_tiles(p, 2, of_bytes);
#if TILE_VECTORS == 4
    else if (vectors == 3) multiply_tiles(p, 3, of_bytes);
    else multiply_tiles(p, 4, of_bytes);
#endif
}

SHARED void sweep_floats(const Pass *p, int vectors) { sweep_tiles(p, vectors, false); }

static void activate_rows(Activation activation, const Rows *rows, isize column, isize columns) {
    for (isize first = 0, end; first < rows->count; first = end) {
        isize stride = first + 1 < rows->count ? rows->out[first + 1] - rows->out[first] : 0;
        for (end = first + 1; end < rows->count && rows->out[end] - rows->out[end - 1] == stride;) end++;
        activate(activation, (Target){rows->out[first] + column, stride, end - first, columns});
    }
}

/* The columns from `column`, which is a multiple of TILE_COLUMNS, up to `end`. */
SHARED void multiply_block(const Product *w, const Rows *rows, isize column, isize end, Sweep *sweep) {
    static const float no_bias[TILE_COLUMNS];
    isize tap_count = w->taps_down * w->taps_across, run = w->run;
    /* A pass covers several whole taps, or a part of one. */
    isize length = run > PASS_DEPTH ? divide_up(run, divide_up(run, PASS_DEPTH)) : run;
    isize taps_per_pass = least(PASS_TAPS, most(PASS_DEPTH / most(run, 1), 1));
    Pass p;
    p.rows = rows, p.panel_stride = tap_count * run * PANEL;
    for (end = least(end, w->columns); column < end; column += TILE_COLUMNS) {
        isize columns = least(TILE_COLUMNS, end - column), vectors = divide_up(columns, LANES);
        p.column = column, p.last_lanes = columns - (vectors - 1) * LANES;
        p.bias = w->bias ? w->bias + column : no_bias;
        p.next_weights = w->panels + column / PANEL * p.panel_stride;
        p.is_first = true, p.is_last = false;
        for (isize tap = 0, start = 0; !p.is_last; p.is_first = false) {
            p.tap_count = least(taps_per_pass, tap_count - tap), p.length = least(length, run - start);
            for (isize at = 0, down = tap / w->taps_across, across = tap % w->taps_across; at < p.tap_count; at++) {
                p.taps[at] = down * w->tap_down + across * w->tap_across + start;
                if (++across == w->taps_across) across = 0, down++;
            }
            if ((start += p.length) == run) start = 0, tap += p.tap_count;
            p.is_last = tap == tap_count;
            p.low = p.is_last ? low_bound(w->activation) : -INFINITY;
            p.high = p.is_last ? high_bound(w->activation) : INFINITY;
            p.weights = p.next_weights;
            p.next_weights = p.is_last ? w->panels + divide_up(column + columns, PANEL) * p.panel_stride
                                       : p.weights + p.tap_count * p.length * PANEL;
            sweep(&p, (int)vectors);
        }
        if (needs_pass(w->activation)) activate_rows(w->activation, rows, column, columns);
    }
}

/* A product without a window. */
INLINE Product plain_product(const float *panels, const float *bias, isize depth, isize columns) {
    return (Product){
        .panels = panels, .bias = bias, .columns = columns, .run = depth, .taps_down = 1, .taps_across = 1};
}

/* Evenly spaced rows. The residual may be null. */
typedef struct {
    const float *x, *residual;
    float *out;
    isize x_stride, residual_stride, out_stride, count;
} Matrices;

INLINE void append_rows(Rows *rows, const Matrices *m, isize first, isize count) {
    isize at = rows->count;
    rows->count += count, rows->has_residual = m->residual;
    for (isize r = 0; r < count; r++) {
        rows->x[at + r] = m->x + (first + r) * m->x_stride;
        rows->out[at + r] = m->out + (first + r) * m->out_stride;
    }
    for (isize r = 0; m->residual && r < count; r++)
        rows->residual[at + r] = m->residual + (first + r) * m->residual_stride;
}

/* On this thread. */
SHARED void multiply_matrices(const Product *w, Matrices m) {
    Rows rows;
    for (isize first = 0; first < m.count; first += BLOCK_ROWS) {
        rows.count = 0;
        append_rows(&rows, &m, first, least(BLOCK_ROWS, m.count - first));
        multiply_block(w, &rows, 0, w->columns, sweep_floats);
    }
}

/* Fills `divide_up(columns, PANEL)` panels with a strided matrix. */
SHARED void pack_panels(float *panels, const float *from, isize depth, isize columns, isize row_stride, isize stride) {
    for (isize first = 0; first < columns; first += PANEL) {
        isize count = least(PANEL, columns - first);
        for (isize row = 0; row < depth; row++, panels += PANEL) {
            const float *source = from + row * row_stride + first * stride;
            if (count < PANEL) memset(panels, 0, PANEL * sizeof(float));
            if (count == PANEL && stride == 1) memcpy(panels, source, PANEL * sizeof(float));
            else
                for (isize at = 0; at < count; at++) panels[at] = source[at * stride];
        }
    }
}
