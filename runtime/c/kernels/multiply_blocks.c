/* Dense layers straight from block-quantised weights.

   If the input may be rounded, it becomes bytes and meets the codes in integer dot products. Otherwise the codes become
   floats: in registers for few rows, and in a small buffer for the float product where there are many. */
#include "blocks.h"
#include "product.h"

enum {
    FULL_SPAN = 32,
    HALF_SPAN = FULL_SPAN / 2,
    /* A tile is one row by WIDE_VECTORS, or several by TALL_VECTORS. Both cover whole panels. */
    WIDE_VECTORS = 4,
    TALL_VECTORS = LANES == 4 ? 4 : 2,
    TALL_BYTE_ROWS = BYTE_TILE_ROWS,
    TALL_FLOAT_ROWS = LANES == 4 ? 3 : 4,
    MOST_DECODED_ROWS = 12,      /* beyond that, decoding for each tile costs more than storing the floats */
    CACHED_INPUT_BYTES = 1 << 18 /* so much of the rounded input stays in the second-level cache */
};

/* FULL_SPAN inputs of a row, or half as many if the weights' blocks need that, rounded to `codes * scale`. */
typedef struct {
    int8_t codes[FULL_SPAN];
    float scale, sum;  /* the sum of what the codes stand for */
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

/* `dot_bytes` for codes of 4 bits. The sums of one span are what `finish_nibbles` makes of the results. */
#if LANES == 8
/* They fit in 16 bits, so AVX2 widens them only once. */
INLINE ivec dot_nibbles(ivec a, ivec b, ivec sums) {
    return (ivec)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)a, (__m256i)b));
}

INLINE ivec finish_nibbles(ivec sums) { return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)); }
#else
INLINE ivec dot_nibbles(ivec a, ivec b, ivec sums) { return dot_small_bytes(a, b, sums); }
INLINE ivec finish_nibbles(ivec sums) { return sums; }
#endif

typedef int16_t span_shorts __attribute__((vector_size(2 * LANES)));
typedef int8_t span_codes __attribute__((vector_size(LANES)));

/* With a NaN or an infinity among the inputs the scale is NaN, and so are the results of that row. */
INLINE void round_span(RoundedSpan *span, const float *x, isize count, int zero_point) {
    vec values[FULL_SPAN / LANES], peaks = {0}, faults = {0}, sums = {0};
    UNROLLED for (int v = 0; v < FULL_SPAN / LANES; v++) {
        values[v] = count > v * LANES ? load_first(x + v * LANES, count - v * LANES) : splat(0);
        peaks = at_least(peaks, absolute(values[v])), faults += values[v] * 0;
    }
    /* The floor keeps the inverse finite. */
    float peak = peak_of_lanes(at_least(peaks, splat(0x1p-119f))), inverse = 127 / peak;
    UNROLLED for (int v = 0; v < FULL_SPAN / LANES; v++) {
        vec shifted = values[v] * inverse + ROUNDER;
        /* The low byte is the code. GCC narrows whole vectors only by one step at a time. */
        span_codes codes = __builtin_convertvector(__builtin_convertvector((ivec)shifted, span_shorts), span_codes);
        memcpy(span->codes + v * LANES, &codes, sizeof codes);
        sums += shifted - ROUNDER;
    }
    float sum = sum_of_lanes(sums + faults);
    span->scale = peak * (1.0f / 127) + sum * 0, span->sum = sum * span->scale;
    span->zero_term = sum == sum ? -(int32_t)sum * zero_point : 0;
}

static void round_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const BlocksJob *job = record;
    isize height = job->height, length = job->span_length, depth = job->weights.depth;
    int zero_point = (int)most(job->weights.zero_point, 0);
    for (isize row = begin; row < end; row++) {
        /* The last tile is filled up with the last row. */
        const float *x = job->layer->x.data + least(row, job->rows - 1) * job->layer->x.strides[0];
        RoundedSpan *span = job->spans + row / height * height * job->span_count + row % height;
        for (isize at = 0; at < depth; at += length, span += height) {
            if (length == FULL_SPAN && at + FULL_SPAN <= depth) round_span(span, x + at, FULL_SPAN, zero_point);
            else round_span(span, x + at, least(length, depth - at), zero_point);
        }
    }
}

/* Where a tile reads and what it has summed. `height`, `vectors` and `bits` are constants wherever one is used. */
typedef struct {
    const uint32_t *starts[WIDE_VECTORS];
    vec totals[6][WIDE_VECTORS];
    uintptr_t ahead, ahead_step;
} BlocksTile;

_Static_assert(TALL_BYTE_ROWS <= 6 && TALL_FLOAT_ROWS <= 6, "a tile must hold its rows");

/* A tile reads several panels at once, which memory serves slowly. So it fetches the next tile's, in their order.
   Past the last lie the weights of the next layer. */
INLINE void fetch_next_strip(BlocksTile *t, int height, int vectors) {
    int count = height == 1 ? vectors * LANES / PANEL + 1 : 1;
    UNROLLED for (int index = 0; index < count; index++, t->ahead += t->ahead_step)
        __builtin_prefetch((const void *)t->ahead, 0, 2);
}

INLINE void sum_rounded(const BlocksJob *job, BlocksTile *t, isize row, int height, int vectors, int bits) {
    const Blocks *w = &job->weights;
    const RoundedSpan *x = job->spans + row * job->span_count;
    isize length = job->span_length, line = 0;
    int per_word = 32 / bits, parts = per_word / 4;
    for (isize span = 0, block = 0, left = w->block; span < job->span_count; span++, x += height) {
        ivec sums[6][WIDE_VECTORS];
        UNROLLED for (int r = 0; r < height; r++) UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = (ivec){0};
        isize half = 0;
        do {
            UNROLLED for (int at = 0; at < HALF_SPAN; at += per_word, line += PANEL) {
                fetch_next_strip(t, height, vectors);
                UNROLLED for (int part = 0; part < parts; part++) {
                    ivec codes[WIDE_VECTORS];
                    UNROLLED for (int v = 0; v < vectors; v++) {
                        uvec words = (uvec)load_words(t->starts[v] + line);
                        codes[v] = (ivec)(bits == 8 ? words : words >> 4 * part & 0x0f0f0f0f);
                    }
                    UNROLLED for (int r = 0; r < height; r++) {
                        ivec inputs = splat_word(x[r].codes + half + at + 4 * part);
                        UNROLLED for (int v = 0; v < vectors; v++)
                            sums[r][v] = bits == 8 ? dot_bytes(codes[v], inputs, sums[r][v])
                                                   : dot_nibbles(codes[v], inputs, sums[r][v]);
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
        vec sums[6][WIDE_VECTORS], zero_points[WIDE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            zero_points[v] = load_zero_points(w, t->starts[v], block);
            UNROLLED for (int r = 0; r < height; r++) sums[r][v] = splat(0);
        }
        for (isize at = 0; at < w->block; at += per_word, line += PANEL) {
            fetch_next_strip(t, height, vectors);
            UNROLLED for (int place = 0; place < per_word; place++, x += height) {
                UNROLLED for (int v = 0; v < vectors; v++) {
                    vec codes = centred_code((uvec)load_words(t->starts[v] + line), place, bits, zero_points[v]);
                    UNROLLED for (int r = 0; r < height; r++) sums[r][v] = multiply_add(codes, splat(x[r]), sums[r][v]);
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
    isize fetches = w->scales_at / PANEL * (height == 1 ? width / PANEL + 1 : divide_up(job->block_rows, height));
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
            vec totals[6][WIDE_VECTORS];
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

DEFINE_STRIPS(rounded_row, 1, true)
DEFINE_STRIPS(rounded_tiles, TALL_BYTE_ROWS, true)
DEFINE_STRIPS(decoded_row, 1, false)
DEFINE_STRIPS(decoded_tiles, TALL_FLOAT_ROWS, false)

/* Fills the float panels of `count` rows from `first`, and of one tile's width. */
INLINE void expand_blocks(const Blocks *w, float *panels, isize column, isize first, isize count, int bits) {
    int per_word = 32 / bits;
    for (isize offset = 0; offset < least(TILE_COLUMNS, w->columns - column); offset += LANES) {
        const uint32_t *start = column_start(w, column + offset);
        float *out = panels + offset / PANEL * count * PANEL + offset % PANEL;
        for (isize at = first, end = first + count, block = first / w->block; at < end; block++) {
            vec scales = load_scales(w, start, block), zero_points = load_zero_points(w, start, block);
            for (isize block_end = least((block + 1) * w->block, end); at < block_end; at += per_word) {
                uvec words = (uvec)load_words(start + at / per_word * PANEL);
                UNROLLED for (int place = 0; place < per_word; place++, out += PANEL)
                    if (at + place < end) store(out, centred_code(words, place, bits, zero_points) * scales);
            }
        }
    }
}

/* Each part of the depth takes the sums so far as its residual. That needs the product to make a single pass. */
static void expanded_tiles(Worker *worker, const void *record, isize begin, isize end) {
    const BlocksJob *job = record;
    const Blocks *w = &job->weights;
    const MultiplyBlocks *m = job->layer;
    isize part = round_up(divide_up(w->depth, divide_up(w->depth, PASS_DEPTH)), 8);
    float *panels = irc_scratch(worker, part * TILE_COLUMNS);
    for (isize item = begin; panels && item < end; item++) {
        isize column = item % job->strips * TILE_COLUMNS, row = item / job->strips * job->block_rows;
        float *out = m->out.data + row * m->out.strides[0] + column;
        for (isize first = 0; first < w->depth; first += part) {
            isize count = least(part, w->depth - first);
            if (w->bits == 4) expand_blocks(w, panels, column, first, count, 4);
            else expand_blocks(w, panels, column, first, count, 8);
            const float *bias = m->bias.data && !first ? m->bias.data + column : NULL;
            Product product = plain_product(panels, bias, count, least(TILE_COLUMNS, w->columns - column));
            if (first + count == w->depth) product.activation = m->activation;
            Matrices matrices = {.x = m->x.data + row * m->x.strides[0] + first,
                                 .x_stride = m->x.strides[0],
                                 .out = out,
                                 .out_stride = m->out.strides[0],
                                 .count = least(job->block_rows, job->rows - row)};
            if (first) matrices.residual = out, matrices.residual_stride = matrices.out_stride;
            else if (m->residual.data) {
                matrices.residual = m->residual.data + row * m->residual.strides[0] + column;
                matrices.residual_stride = m->residual.strides[0];
            }
            multiply_matrices(&product, matrices);
        }
    }
}

/* By tile, then input, then row of the tile, with zeros up to whole blocks and tiles. */
static void pad_input_rows(const BlocksJob *job, float *padded) {
    isize height = job->height, length = job->weights.blocks * job->weights.block;
    memset(padded, 0, sizeof(float) * (size_t)(round_up(job->rows, height) * length));
    for (isize row = 0; row < job->rows; row++) {
        const float *x = job->layer->x.data + row * job->layer->x.strides[0];
        float *to = padded + row / height * height * length + row % height;
        if (height == 1) memcpy(to, x, sizeof(float) * (size_t)job->weights.depth);
        else
            for (isize at = 0; at < job->weights.depth; at++) to[at * height] = x[at];
    }
}

static void multiply_blocks(Worker *worker, const MultiplyBlocks *m) {
    isize rows = m->x.shape[0], depth = m->x.shape[1], columns = m->out.shape[1];
    if (!rows) return;
    BlocksJob job = {.layer = m, .weights = BLOCKS_OF(m, columns, depth), .rows = rows, .height = 1};
    isize width = (rows == 1 ? WIDE_VECTORS : TALL_VECTORS) * LANES, most_rows = BLOCK_ROWS, per_cycle = 2 * LANES;
    Work *work = expanded_tiles;
    if (m->rounds_input && m->block % HALF_SPAN == 0) {
        work = rows == 1 ? rounded_row : rounded_tiles, job.height = rows == 1 ? 1 : TALL_BYTE_ROWS;
        job.span_length = m->block % FULL_SPAN ? HALF_SPAN : FULL_SPAN,
        job.span_count = divide_up(depth, job.span_length);
        isize padded = round_up(rows, job.height), row_bytes = job.span_count * (isize)sizeof(RoundedSpan);
        if (!(job.spans = (RoundedSpan *)irc_scratch(worker, padded * row_bytes / (isize)sizeof(float)))) return;
        irc_parallel(worker, round_rows, &job, padded, padded * depth);
        most_rows = most(CACHED_INPUT_BYTES / row_bytes, 8 * job.height), per_cycle *= 3;
    } else if (rows <= MOST_DECODED_ROWS) {
        work = rows == 1 ? decoded_row : decoded_tiles, job.height = rows == 1 ? 1 : TALL_FLOAT_ROWS;
        float *padded = irc_scratch(worker, round_up(rows, job.height) * job.weights.blocks * m->block);
        if (!padded) return;
        pad_input_rows(&job, padded), job.padded_rows = padded;
    } else {
        width = TILE_COLUMNS, job.height = TILE_ROWS;
    }
    job.block_rows = round_up(divide_up(rows, divide_up(rows, most_rows)), job.height);
    job.strips = divide_up(columns, width);
    /* A lone row is bound by reading the weights, and each piece of it begins with nothing fetched. */
    isize cost = most(rows, 4) * columns * depth / per_cycle;
    if (rows == 1) cost = least(cost, worker->context->threads * CYCLES_PER_PIECE);
    irc_parallel(worker, work, &job, divide_up(rows, job.block_rows) * job.strips, cost);
}
