/* The micro-kernels of products. Each keeps the sums of a tile, a few rows by a few vectors, in registers. */
#pragma once

#include "apply.h"
#include "formats.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    TILE_PANELS = TILE_COLUMNS / PANEL,
    BLOCK_ROWS = 40 * TILE_ROWS, /* more would read the weights less often, but outgrow the cache */
    PASS_TAPS = 32,              /* bounds the table of offsets; a larger window takes several passes */
    STREAM_LEAD = 32             /* the lines of each panel that are on their way from memory, to hide its latency */
};

typedef struct {
    isize count;
    bool has_residual;
    const float *x[BLOCK_ROWS], *residual[BLOCK_ROWS];
    float *out[BLOCK_ROWS];
} Rows;

/* The lines that a pass reads in each of its panels. */
typedef struct {
    const float *first;
    isize panel_stride, count;
} Lines;

/* One pass of all rows over a part of the depth, for one tile's width. Between passes the sums rest in `out`. */
typedef struct {
    const Rows *rows;
    const float *bias;
    Lines weights, next_weights;
    isize column, last_lanes, tap_count, length;
    isize taps[PASS_TAPS];
    bool is_first, is_last, fetches_out, adds_residual;
    float low, high;
} Pass;

/* What each word of both operands holds: a float, or two bfloat16. */
typedef enum { OF_FLOATS, OF_PAIRS } Words;

typedef vec Sums[TILE_ROWS][TILE_VECTORS];

INLINE vec add_products(Words words, const float *x, vec w, vec sums) {
#if HAS_BFLOAT16
    if (words == OF_PAIRS) return dot_bfloat16(splat_word(x), (ivec)w, sums);
#else
    (void)words;
#endif
    return multiply_add(splat(*x), w, sums);
}

/* A tile's rows are these. One that reaches past the last row repeats that. */
typedef struct {
    isize first, last, last_lanes;
    int height, vectors; /* constants, so that the sums live in registers */
} TileSpan;

INLINE isize row_of(TileSpan t, int r) { return least(t.first + r, t.last); }
INLINE isize lanes_of(TileSpan t, int vector) { return vector + 1 < t.vectors ? LANES : t.last_lanes; }

#define EACH_SUM(t, r, v) \
    UNROLLED for (int r = 0; r < t.height; r++) UNROLLED for (int v = 0; v < t.vectors; v++)

INLINE void start_sums(const Pass *p, TileSpan t, Sums sums) {
    if (p->is_first) {
        EACH_SUM(t, r, v) sums[r][v] = r ? sums[0][v] : load_first(p->bias + v * LANES, lanes_of(t, v));
    } else {
        EACH_SUM(t, r, v) sums[r][v] = load_first(p->rows->out[row_of(t, r)] + p->column + v * LANES, lanes_of(t, v));
    }
}

INLINE void store_sums(const Pass *p, TileSpan t, Sums sums) {
    const Rows *rows = p->rows;
    isize column = p->column;
    if (p->adds_residual) {
        UNROLLED for (int r = 0; r < t.height; r++) {
            const float *residual = rows->residual[row_of(t, r)] + column;
            UNROLLED for (int v = 0; v < t.vectors; v++) sums[r][v] += load_first(residual + v * LANES, lanes_of(t, v));
        }
    }
    float low = p->low, high = p->high;
    if (low != -INFINITY) EACH_SUM(t, r, v) sums[r][v] = at_least(sums[r][v], splat(low));
    if (high != INFINITY) EACH_SUM(t, r, v) sums[r][v] = at_most(sums[r][v], splat(high));
    UNROLLED for (int r = 0; r < t.height; r++) {
        float *out = rows->out[row_of(t, r)] + column;
        UNROLLED for (int v = 0; v < t.vectors; v++) store_first(out + v * LANES, sums[r][v], lanes_of(t, v));
    }
}

INLINE void fetch_tile(const float *const *rows, isize column, TileSpan t) {
    UNROLLED for (int r = 0; r < t.height; r++)
        UNROLLED for (int at = 0; at < t.vectors * LANES; at += PANEL)
            __builtin_prefetch(rows[t.first + r] + column + at, 0, 2);
}

/* For weights that many tiles share. Meanwhile it fetches those of the next pass from `ahead`. */
INLINE void multiply_tile(const Pass *p, isize row, int height, int vectors, Words words, uintptr_t ahead,
                          uintptr_t ahead_step) {
    Sums sums;
    TileSpan t = {row, INT64_MAX, p->last_lanes, height, vectors};
    const Rows *rows = p->rows;
    isize column = p->column, panel_stride = p->weights.panel_stride, length = p->length;
    start_sums(p, t, sums);

    /* The results' and residuals' cache lines arrive while the sums are computed. */
    if (p->fetches_out) fetch_tile((const float *const *)rows->out, column, t);
    if (p->adds_residual) fetch_tile(rows->residual, column, t);

    const float *weights = p->weights.first;
    for (isize tap = 0; tap < p->tap_count; tap++) {
        const float *x[TILE_ROWS];
        UNROLLED for (int r = 0; r < height; r++) x[r] = rows->x[row + r] + p->taps[tap];
        for (isize k = 0; k < length; k++, weights += PANEL, ahead += ahead_step) {
            vec w[TILE_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++)
                w[v] = load(weights + v * LANES / PANEL * panel_stride + v * LANES % PANEL);
            __builtin_prefetch((const void *)ahead, 0, 2);
            UNROLLED for (int r = 0; r < height; r++)
                UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = add_products(words, x[r] + k, w[v], sums[r][v]);
        }
    }
    store_sums(p, t, sums);
}

/* Tiles of 6, 4, 2 and 1 rows make up any count. Two of 4 keep the multipliers busier than one of 6 and one of 2. */
INLINE void multiply_tiles(const Pass *p, int vectors, Words words) {
    int tallest = TILE_ROWS, panels = (vectors * LANES + PANEL - 1) / PANEL;
    isize count = p->rows->count, rounds = most(count / (tallest * panels), 1), turns = p->tap_count * p->length;
    uintptr_t step = PANEL * sizeof(float) * (uintptr_t)p->next_weights.count / (uintptr_t)most(rounds * turns, 1);
    for (isize row = 0, tile = 0; row < count; tile++) {
        /* The tiles take turns at the panels, and each round fetches a further share of them. */
        uintptr_t ahead = (uintptr_t)p->next_weights.first + (uintptr_t)(tile / panels * turns) * step;
        ahead += (uintptr_t)(tile % panels * p->next_weights.panel_stride) * sizeof(float);
        isize left = count - row;
        bool has_fours = tallest > 4 && words != OF_PAIRS; /* which are too seldom used to repay their code twice */
        if (left >= tallest && !(has_fours && left == 8))
            multiply_tile(p, row, tallest, vectors, words, ahead, step), row += tallest;
        else if (has_fours && left >= 4) multiply_tile(p, row, 4, vectors, words, ahead, step), row += 4;
        else if (tallest > 2 && left >= 2) multiply_tile(p, row, 2, vectors, words, ahead, step), row += 2;
        else multiply_tile(p, row, 1, vectors, words, ahead, step), row += 1;
    }
}

INLINE void sweep_tiles(const Pass *p, int vectors, Words words) {
    if (vectors == 1) multiply_tiles(p, 1, words);
    else if (vectors == 2) multiply_tiles(p, 2, words);
#if TILE_VECTORS == 4
    else if (vectors == 3) multiply_tiles(p, 3, words);
    else multiply_tiles(p, 4, words);
#endif
}

SHARED void sweep_floats(const Pass *p, int vectors) { sweep_tiles(p, vectors, OF_FLOATS); }
SHARED void sweep_pairs(const Pass *p, int vectors) { sweep_tiles(p, vectors, OF_PAIRS); }

/* For a few rows, which use weights as fast as memory delivers them: 16-bit ones are widened in registers.
   The pass has a tile's full width, one tap and whole lines. */
INLINE void stream_tile(const Pass *p, isize row, int height, Format format, Words words, isize tile, isize tiles) {
    Sums sums;
    TileSpan t = {row, p->rows->count - 1, LANES, height, TILE_VECTORS};
    start_sums(p, t, sums);
    const float *x[TILE_ROWS], *line = p->weights.first;
    UNROLLED for (int r = 0; r < height; r++) x[r] = p->rows->x[row_of(t, r)] + p->taps[0];
    int per_line = 1 << line_shift(format);
    isize panel_stride = p->weights.panel_stride, length = p->length;

    /* A lone tile fetches its own lines and then the start of the next pass. Several fetch a share of that each. */
    isize turn = tiles == 1 ? length - STREAM_LEAD * per_line : 0;
    uintptr_t step = PANEL * sizeof(float) / (uintptr_t)tiles, ahead = (uintptr_t)line + STREAM_LEAD * step;
    for (isize k = 0, end = turn; k < length; end = length) {
        if (k >= turn) ahead = (uintptr_t)p->next_weights.first + (uintptr_t)(tile * length / per_line) * step;
        for (; k < end; k += per_line, line += PANEL, ahead += step) {
            UNROLLED for (int panel = 0; panel < TILE_PANELS; panel++)
                __builtin_prefetch((const void *)(ahead + (uintptr_t)(panel * panel_stride) * sizeof(float)));
            UNROLLED for (int part = 0; part < per_line; part++) {
                vec w[TILE_VECTORS];
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    w[v] = load_row(format, line + v * LANES / PANEL * panel_stride, part, v * LANES % PANEL);
                UNROLLED for (int r = 0; r < height; r++)
                    UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                        sums[r][v] = add_products(words, x[r] + k + part, w[v], sums[r][v]);
            }
        }
    }
    store_sums(p, t, sums);
}

/* A row that is computed twice costs less than reading the weights once more. */
INLINE void stream_tiles(const Pass *p, Format format, Words words) {
    isize count = p->rows->count, tiles = divide_up(count, TILE_ROWS);
    for (isize row = 0, tile = 0; row < count; tile++) {
        isize left = count - row;
        if (TILE_ROWS > 4 && left > 4 && !(left > TILE_ROWS && left <= 8))
            stream_tile(p, row, TILE_ROWS, format, words, tile, tiles), row += TILE_ROWS;
        else if (TILE_ROWS >= 4 && left > 2) stream_tile(p, row, 4, format, words, tile, tiles), row += 4;
        else if (left > 1) stream_tile(p, row, 2, format, words, tile, tiles), row += 2;
        else stream_tile(p, row, 1, format, words, tile, tiles), row += 1;
    }
}

SHARED void stream_floats(const Pass *p, Format format) {
    if (!is_narrow(format)) stream_tiles(p, FORMAT_FLOAT32, OF_FLOATS);
    else if (format == FORMAT_FLOAT16) stream_tiles(p, FORMAT_FLOAT16, OF_FLOATS);
    else stream_tiles(p, FORMAT_BFLOAT16, OF_FLOATS);
}

SHARED void stream_pairs(const Pass *p) { stream_tiles(p, FORMAT_FLOAT32, OF_PAIRS); }
