/* Tiles of a product that read block-quantised weights as they are: in dot products with an input that is rounded to
   bytes, or decoded to floats in registers. */
#pragma once

#include "apply.h"
#include "blocks.h"

enum {
    FULL_SPAN = 32,
    HALF_SPAN = FULL_SPAN / 2,
    /* A tile is one row by WIDE_VECTORS, or several by TALL_VECTORS. Both cover whole panels. */
    WIDE_VECTORS = 4,
    TALL_VECTORS = LANES == 4 ? 4 : 2,
    TALL_BYTE_ROWS = BYTE_TILE_ROWS,
    TALL_FLOAT_ROWS = LANES == 4 ? 3 : 4,
    TALLEST = 6
};

/* FULL_SPAN inputs of a row, or half as many if the weights' blocks need that, rounded to `qvalues * scale`. */
typedef struct {
    int8_t qvalues[FULL_SPAN];
    float scale, sum;  /* the sum of what the quantised values stand for */
    int32_t zero_term; /* what a zero point that all weights share takes from a dot product with them */
} RoundedSpan;

/* An item is one tile's width, for one block of rows. */
typedef struct {
    const MultiplyBlocks *layer;
    Blocks weights;
    isize rows, block_rows, strips, height;
    isize span_length, span_count; /* of a row */
    RoundedSpan *spans;            /* by tile, then span, then row of the tile */
    const float *padded_rows;
} BlocksJob;

/* `dot_bytes` for values of 4 bits. The sums of one span are what `finish_nibbles` makes of the results. */
#if LANES == 8
/* They fit in 16 bits, so AVX2 widens them only once. */
INLINE ivec dot_nibbles(ivec a, ivec b, ivec sums) {
    sums = (ivec)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)a, (__m256i)b));
    __asm__("" : "+x"(sums)); /* or GCC regroups the additions, and runs out of registers */
    return sums;
}

INLINE ivec finish_nibbles(ivec sums) { return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)); }
#else
INLINE ivec dot_nibbles(ivec a, ivec b, ivec sums) { return dot_small_bytes(a, b, sums); }
INLINE ivec finish_nibbles(ivec sums) { return sums; }
#endif

/* Where a tile reads and what it has summed. `height`, `vectors` and `bits` are constants wherever one is used. */
typedef struct {
    const uint32_t *starts[WIDE_VECTORS];
    vec totals[TALLEST][WIDE_VECTORS];
    uintptr_t ahead, ahead_step;
} BlocksTile;

_Static_assert(TALL_BYTE_ROWS <= TALLEST && TALL_FLOAT_ROWS <= TALLEST, "a tile must hold its rows");

/* A tile reads several panels at once, which memory serves slowly. So it fetches the next tile's, in their order.
   Past the last lie the weights of the next layer. */
INLINE void fetch_next_strip(BlocksTile *t, int vectors) {
    int count = vectors * LANES / PANEL + 1;
    UNROLLED for (int index = 0; index < count; index++, t->ahead += t->ahead_step)
        __builtin_prefetch((const void *)t->ahead);
}

INLINE void sum_rounded(const BlocksJob *job, BlocksTile *t, isize row, int height, int vectors, int bits) {
    const Blocks *w = &job->weights;
    const RoundedSpan *x = job->spans + row * job->span_count;
    isize length = job->span_length, line = 0;
    int per_word = 32 / bits, parts = per_word / 4;
    for (isize span = 0, block = 0, left = w->block; span < job->span_count; span++, x += height) {
        ivec sums[TALLEST][WIDE_VECTORS];
        UNROLLED for (int r = 0; r < height; r++) UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = (ivec){0};
        isize half = 0;
        do {
            UNROLLED for (int at = 0; at < HALF_SPAN; at += per_word, line += PANEL) {
                fetch_next_strip(t, vectors);
                UNROLLED for (int part = 0; part < parts; part++) {
                    ivec qvalues[WIDE_VECTORS];
                    UNROLLED for (int v = 0; v < vectors; v++) {
                        uvec words = (uvec)load_words(t->starts[v] + line);
                        qvalues[v] = (ivec)(bits == 8 ? words : words >> 4 * part & 0x0f0f0f0f);
                    }
                    UNROLLED for (int r = 0; r < height; r++) {
                        ivec inputs = splat_word(x[r].qvalues + half + at + 4 * part);
                        UNROLLED for (int v = 0; v < vectors; v++)
                            sums[r][v] = bits == 8 ? dot_bytes(qvalues[v], inputs, sums[r][v])
                                                   : dot_nibbles(qvalues[v], inputs, sums[r][v]);
                    }
                }
            }
        } while ((half += HALF_SPAN) < length);
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec scales = load_scales(w, t->starts[v], block);
            UNROLLED for (int r = 0; r < height; r++) {
                ivec dots = (bits == 8 ? sums[r][v] : finish_nibbles(sums[r][v])) + x[r].zero_term;
                t->totals[r][v] = multiply_add(from_int32((vec)dots), scales * x[r].scale, t->totals[r][v]);
            }
            if (w->zero_point != OWN_ZERO_POINTS) continue;
            vec offsets = -scales * load_zero_points(w, t->starts[v], block);
            UNROLLED for (int r = 0; r < height; r++)
                t->totals[r][v] = multiply_add(offsets, splat(x[r].sum), t->totals[r][v]);
        }
        if (!(left -= length)) left = w->block, block++;
    }
}

INLINE void sum_decoded(const BlocksJob *job, BlocksTile *t, isize row, int height, int vectors, int bits) {
    const Blocks *w = &job->weights;
    int per_word = 32 / bits;
    const float *x = job->padded_rows + row * w->blocks * w->block;
    for (isize block = 0, line = 0; block < w->blocks; block++) {
        vec sums[TALLEST][WIDE_VECTORS], zero_points[WIDE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            zero_points[v] = load_zero_points(w, t->starts[v], block);
            UNROLLED for (int r = 0; r < height; r++) sums[r][v] = splat(0);
        }
        for (isize at = 0; at < w->block; at += per_word, line += PANEL) {
            fetch_next_strip(t, vectors);
            UNROLLED for (int place = 0; place < per_word; place++, x += height) {
                UNROLLED for (int v = 0; v < vectors; v++) {
                    vec qvalues = centred_qvalue((uvec)load_words(t->starts[v] + line), place, bits, zero_points[v]);
                    UNROLLED for (int r = 0; r < height; r++)
                        sums[r][v] = multiply_add(qvalues, splat(x[r]), sums[r][v]);
                }
            }
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec scales = load_scales(w, t->starts[v], block);
            UNROLLED for (int r = 0; r < height; r++)
                t->totals[r][v] = multiply_add(sums[r][v], scales, t->totals[r][v]);
        }
    }
}

SHARED void store_totals(const MultiplyBlocks *m, const vec *totals, isize row, isize rows, isize column, isize count) {
    float low = low_bound(m->activation), high = high_bound(m->activation);
    for (isize r = 0; r < rows; r++, totals += WIDE_VECTORS) {
        float *out = m->out.data + (row + r) * m->out.strides[0] + column;
        for (isize at = 0; at < count; at += LANES) {
            vec value = totals[at / LANES];
            if (m->bias.data) value += load_first(m->bias.data + column + at, count - at);
            if (m->residual.data)
                value += load_first(m->residual.data + (row + r) * m->residual.strides[0] + column + at, count - at);
            store_first(out + at, clamp(value, low, high), count - at);
        }
    }
}

INLINE void multiply_block_strips(const BlocksJob *job, isize begin, isize end, int height, int bits, bool rounds) {
    const Blocks *w = &job->weights;
    const MultiplyBlocks *m = job->layer;
    int vectors = height == 1 ? WIDE_VECTORS : TALL_VECTORS, width = vectors * LANES;
    uintptr_t strip_bytes = (uintptr_t)(width / PANEL * w->panel_words) * sizeof(uint32_t);
    isize fetches = w->scales_at / PANEL * (width / PANEL + 1) * (job->block_rows / height);
    uintptr_t ahead_step = (uintptr_t)divide_up((isize)strip_bytes, fetches);
    for (isize item = begin; item < end; item++) {
        isize column = item % job->strips * width, count = least(width, w->columns - column);
        isize first = item / job->strips * job->block_rows, last = least(first + job->block_rows, job->rows);
        BlocksTile t;
        /* Vectors past the last column repeat the first. */
        UNROLLED for (int v = 0; v < vectors; v++)
            t.starts[v] = column_start(w, column + (v * LANES < count ? v * LANES : 0));
        t.ahead = (uintptr_t)t.starts[0] + strip_bytes, t.ahead_step = ahead_step;
        for (isize row = first; row < last; row += height) {
            isize rows = least(height, last - row);
            for (isize r = 0; height > 1 && r < rows; r++) {
                UNROLLED for (int at = 0; at < width; at += PANEL)
                    __builtin_prefetch(m->out.data + (row + r) * m->out.strides[0] + column + at, 0, 2);
            }
            UNROLLED for (int r = 0; r < height; r++)
                UNROLLED for (int v = 0; v < vectors; v++) t.totals[r][v] = splat(0);
            if (rounds) sum_rounded(job, &t, row, height, vectors, bits);
            else sum_decoded(job, &t, row, height, vectors, bits);
            /* A copy, so that the sums' own address is never taken and they stay in registers. */
            vec totals[TALLEST][WIDE_VECTORS];
            UNROLLED for (int r = 0; r < height; r++)
                UNROLLED for (int v = 0; v < vectors; v++) totals[r][v] = t.totals[r][v];
            store_totals(m, totals[0], row, rows, column, count);
        }
        isize stride = m->out.strides[0];
        activate(m->activation, (Target){m->out.data + first * stride + column, stride, last - first, count});
    }
}

#define DEFINE_STRIPS(name, height, rounds)                                                    \
    static void name(Worker *worker, const void *record, isize begin, isize end) {             \
        (void)worker;                                                                          \
        const BlocksJob job = *(const BlocksJob *)record;                                      \
        if (job.weights.bits == 4) multiply_block_strips(&job, begin, end, height, 4, rounds); \
        else multiply_block_strips(&job, begin, end, height, 8, rounds);                       \
    }

/* Shares the product out among the threads, in items of `width` columns and at most `most_rows` rows. */
static void run_blocks_job(Worker *worker, Work *work, BlocksJob *job, isize width, isize most_rows, isize per_cycle) {
    isize rows = job->rows, columns = job->weights.columns;
    job->block_rows = round_up(divide_up(rows, divide_up(rows, most_rows)), job->height);
    job->strips = divide_up(columns, width);
    /* A lone row is bound by reading the weights, and each piece of it begins with nothing fetched. */
    isize cost = most(rows, 4) * columns * job->weights.depth / per_cycle;
    if (rows == 1) cost = least(cost, worker->context->threads * CYCLES_PER_PIECE);
    irc_parallel(worker, work, job, divide_up(rows, job->block_rows) * job->strips, cost);
}

INLINE BlocksJob blocks_job(const MultiplyBlocks *m, isize tall_rows) {
    isize rows = m->x.shape[0];
    Blocks weights = BLOCKS_OF(m, m->out.shape[1], m->x.shape[1]);
    return (BlocksJob){.layer = m, .weights = weights, .rows = rows, .height = rows == 1 ? 1 : tall_rows};
}

INLINE isize tile_width(const BlocksJob *job) { return (job->height == 1 ? WIDE_VECTORS : TALL_VECTORS) * LANES; }
