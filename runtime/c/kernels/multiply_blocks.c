/* Dense layers with block-quantised weights, in float32. The values become floats in registers for few rows, and in a
   small buffer for the float product where there are many. */
#include "block_tiles.h"
#include "product.h"

enum { MAX_DECODED_ROWS = 12 }; /* beyond that, decoding for each tile costs more than storing the floats */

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
                    if (at + place < end) store(out, centred_qvalue(words, place, bits, zero_points) * scales);
            }
        }
    }
}

/* Each part of the depth takes the sums so far as its residual. */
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
    if (m->x.shape[0] > MAX_DECODED_ROWS) {
        BlocksJob job = blocks_job(m, TILE_ROWS);
        run_blocks_job(worker, expanded_tiles, &job, TILE_COLUMNS, BLOCK_ROWS, 2 * LANES);
    } else if (m->x.shape[0]) {
        BlocksJob job = blocks_job(m, TALL_FLOAT_ROWS);
        float *padded = irc_scratch(worker, round_up(job.rows, job.height) * job.weights.blocks * m->block);
        if (!padded) return;
        pad_input_rows(&job, padded), job.padded_rows = padded;
        Work *work = job.height == 1 ? decoded_row : decoded_tiles;
        run_blocks_job(worker, work, &job, tile_width(&job), MAX_DECODED_ROWS, 2 * LANES);
    }
}
