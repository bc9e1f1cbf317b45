/* Matrix products with packed weights.

   The weights lie in panels: contiguous matrices of PANEL columns, the last padded with zeros. In float32 the left
   operand is never copied. A row of it is a pointer, read for `run` floats at each of several offsets (taps), which
   makes a convolution a product too. */
#pragma once

#include "tiles.h"

enum {
    PASS_DEPTH = 512,       /* so many lines of each panel stay in cache while all tiles pass over them */
    WIDENED_LINES = 128,    /* or so many, where they are widened onto the stack first */
    FEW_ROWS = 8,           /* which take less time than reading float32 weights does */
    MAX_STREAMED_ROWS = 48, /* with more, there is time to fetch weights one panel after another */
    FEW_NARROW_ROWS = 24    /* which do not repay widening the weights in a step of its own */
};

typedef struct {
    const float *panels, *bias;
    Encoding encoding;
    isize columns, run;
    isize taps_down, taps_across, tap_down, tap_across; /* their counts, and the offsets between them */
    Activation activation;
    /* Where the products are to be in bfloat16: room for `rounded_words` of each row of a block. */
    float *rounded;
    bool comes_rounded;   /* whether the rows are bfloat16 already */
    bool writes_to_cache; /* so its results need not be fetched */
    bool widens_freely;   /* as in `Abilities` */
} Product;

INLINE isize depth_of(const Product *w) { return w->taps_down * w->taps_across * w->run; }
INLINE bool is_rounded(const Product *w) { return HAS_BFLOAT16 && IRC_USES_WIDEN && w->rounded; }

/* Whether a layer that may take its products in bfloat16 does so on this processor. */
INLINE bool uses_bfloat16(const Worker *worker, bool may) {
    return HAS_BFLOAT16 && IRC_USES_WIDEN && may && worker->context->abilities.has_bfloat16;
}

/* With room for a store to overshoot. An odd number of cache lines spreads the rows over the cache's sets. */
INLINE isize rounded_words(isize depth) { return ((divide_up(depth, 2 * PANEL) + 1) | 1) * PANEL; }

/* How the tiles get at the weights. */
typedef enum { DIRECT, STREAMED, WIDENED } Access;

INLINE bool is_read_directly(const Product *w) {
    return is_rounded(w) ? w->encoding.format == FORMAT_BFLOAT16 : !is_narrow(w->encoding.format);
}

INLINE Access access_of(const Product *w, isize rows, isize columns) {
    Format format = w->encoding.format;
    bool is_one_run = w->taps_down * w->taps_across == 1 && columns == TILE_COLUMNS;
    if (is_read_directly(w)) return is_one_run && rows <= MAX_STREAMED_ROWS ? STREAMED : DIRECT;
    bool widens_in_registers = line_shift(format) == 1 && !w->encoding.remainders && w->run % 2 == 0 && !is_rounded(w);
    return is_one_run && widens_in_registers && (w->widens_freely || rows <= FEW_NARROW_ROWS) ? STREAMED : WIDENED;
}

INLINE isize pass_depth(const Product *w, Access access, isize rows) {
    if (access == WIDENED) return WIDENED_LINES << is_rounded(w);
    /* Where several tiles wait for memory, the next pass that they fetch must fit in the first-level cache. */
    bool waits = access == STREAMED && rows > TILE_ROWS && rows <= FEW_ROWS && is_read_directly(w);
    return (waits ? 2 * STREAM_LEAD : PASS_DEPTH) << line_shift(w->encoding.format);
}

/* A pass whose weights begin at the row `first`, and are first brought to the format of the tiles. */
SHARED void sweep_widened(const Product *w, Pass p, int vectors, isize first, isize count) {
    _Alignas(IRC_ALIGNMENT) float wide[WIDENED_LINES * TILE_COLUMNS];
    for (isize at = 0; at < vectors * LANES; at += PANEL) {
        Panel panel = {&w->encoding, w->panels, (p.column + at) / PANEL * p.weights.panel_stride, p.column + at};
#if HAS_BFLOAT16
        if (is_rounded(w)) round_panel(panel, first, count, wide + at * WIDENED_LINES);
#endif
        if (!is_rounded(w)) widen_rows(panel, first, count, wide + at * WIDENED_LINES);
    }
    p.weights.first = wide, p.weights.panel_stride = WIDENED_LINES * PANEL;
    is_rounded(w) ? sweep_pairs(&p, vectors) : sweep_floats(&p, vectors);
}

static void activate_rows(Activation activation, const Rows *rows, isize column, isize columns) {
    for (isize first = 0, end; first < rows->count; first = end) {
        isize stride = first + 1 < rows->count ? rows->out[first + 1] - rows->out[first] : 0;
        for (end = first + 1; end < rows->count && rows->out[end] - rows->out[end - 1] == stride;) end++;
        activate(activation, (Target){rows->out[first] + column, stride, end - first, columns});
    }
}

/* The columns from `column`, which is a multiple of TILE_COLUMNS, up to `end`. */
SHARED void multiply_block(const Product *w, const Rows *rows, isize column, isize end) {
    static const float no_bias[TILE_COLUMNS];
    Format format = w->encoding.format;
    isize tap_count = w->taps_down * w->taps_across, run = w->run, panel_stride = panel_words(format, depth_of(w));
    int shift = line_shift(format), x_shift = is_rounded(w);
    /* The first pass would overwrite a residual that shares its memory with the result. */
    bool is_in_place = rows->count && rows->has_residual && rows->residual[0] == rows->out[0];
    Pass p;
    p.rows = rows;
    for (end = least(end, w->columns); column < end; column += TILE_COLUMNS) {
        isize columns = least(TILE_COLUMNS, end - column), vectors = divide_up(columns, LANES);
        Access access = access_of(w, rows->count, columns);
        /* A pass covers several whole taps, or whole lines of a part of one. */
        isize deepest = pass_depth(w, access, rows->count);
        isize length = run > deepest ? round_up(divide_up(run, divide_up(run, deepest)), 8) : run;
        isize taps_per_pass = tap_count == 1 ? 1 : least(PASS_TAPS, most(deepest / most(run, 1), 1));
        const float *panels = w->panels + column / PANEL * panel_stride;
        p.column = column, p.last_lanes = columns - (vectors - 1) * LANES;
        p.bias = w->bias ? w->bias + column : no_bias;
        p.is_first = true, p.is_last = false;
        for (isize tap = 0, start = 0, first = 0, count; !p.is_last; p.is_first = false, first += count) {
            isize part = least(length, run - start);
            p.tap_count = least(taps_per_pass, tap_count - tap), p.length = (part + x_shift) >> x_shift;
            for (isize at = 0, down = tap / w->taps_across, across = tap % w->taps_across; at < p.tap_count; at++) {
                p.taps[at] = down * w->tap_down + across * w->tap_across + (start >> x_shift);
                if (++across == w->taps_across) across = 0, down++;
            }
            if ((start += part) == run) start = 0, tap += p.tap_count;
            p.is_last = tap == tap_count, count = p.tap_count * part;
            p.adds_residual = rows->has_residual && (is_in_place ? p.is_first : p.is_last);
            p.fetches_out = p.is_last && !w->writes_to_cache && !is_in_place;
            p.low = p.is_last ? low_bound(w->activation) : -INFINITY;
            p.high = p.is_last ? high_bound(w->activation) : INFINITY;
            p.next_weights = p.weights = (Lines){panels + (first >> shift) * PANEL, panel_stride, count >> shift};
            p.next_weights.first =
                panels + (p.is_last ? divide_up(columns, PANEL) * panel_stride : ((first + count) >> shift) * PANEL);
            if (IRC_USES_WIDEN && access == WIDENED) sweep_widened(w, p, (int)vectors, first, count);
            else if (is_rounded(w)) access == STREAMED ? stream_pairs(&p) : sweep_pairs(&p, (int)vectors);
            else access == STREAMED ? stream_floats(&p, format) : sweep_floats(&p, (int)vectors);
        }
        if (needs_pass(w->activation)) activate_rows(w->activation, rows, column, columns);
    }
}

/* If the products are in bfloat16: rounds the taps of each row into one run, and gives the product of those runs. */
SHARED Product round_taps(const Product *w, Rows *rows) {
    Product flat = *w;
#if HAS_BFLOAT16
    if (!is_rounded(w) || w->comes_rounded) return flat;
    isize run = w->run, count = rows->count, stride = rounded_words(depth_of(w));
    float *rounded = w->rounded;
    /* The taps go in order, since each overwrites the zeros after the one before. */
    for (isize down = 0, done = 0; down < w->taps_down; down++) {
        for (isize across = 0; across < w->taps_across; across++, done += run) {
            isize tap = down * w->tap_down + across * w->tap_across;
            for (isize row = 0; row < count; row++)
                store_bfloat16((uint16_t *)(rounded + row * stride) + done, rows->x[row] + tap, run);
        }
    }
    for (isize row = 0; row < count; row++) rows->x[row] = rounded + row * stride;
    flat.run = depth_of(w), flat.taps_down = flat.taps_across = 1;
#else
    (void)rows;
#endif
    return flat;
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
        Product product = round_taps(w, &rows);
        multiply_block(&product, &rows, 0, w->columns);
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
