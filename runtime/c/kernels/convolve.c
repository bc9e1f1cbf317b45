/* Dense layers and convolutions, as products with packed weights. */
#pragma once

#include "product.h"

/* So many weights stay in the second-level cache. */
enum { CACHED_WEIGHTS = 1 << 17, SHORT_BLOCK_ROWS = 16 * TILE_ROWS };

/* An item is one tile's width of one group, for one block of pixels. */
typedef struct {
    const Convolve *layer;
    Product product; /* that of the first group */
    isize pixels, block_rows, groups, strips;
} ConvolveJob;

static void point_at_pixels(const ConvolveJob *job, isize first, isize group, Rows *rows) {
    const Convolve *c = job->layer;
    isize height = c->out.shape[1], width = c->out.shape[2], wanted = least(job->block_rows, job->pixels - first);
    isize column = first % width, row = first / width % height, image = first / width / height;
    isize input = group * (c->x.shape[3] / job->groups), output = group * job->product.columns;
    for (rows->count = 0; rows->count < wanted; column = 0) {
        Matrices line = {
            .x = PIXEL(c->x, image, row * c->stride_down, 0) + input,
            .x_stride = c->x.strides[2] * c->stride_across,
            .residual = c->residual.data ? PIXEL(c->residual, image, row, 0) + output : NULL,
            .residual_stride = c->residual.strides[2],
            .out = PIXEL(c->out, image, row, 0) + output,
            .out_stride = c->out.strides[2],
        };
        append_rows(rows, &line, column, least(width - column, wanted - rows->count));
        if (++row == height) row = 0, image++;
    }
}

static void convolve_items(Worker *worker, const void *record, isize begin, isize end) {
    const ConvolveJob *job = record;
    float *rounded = NULL;
    if (uses_bfloat16(worker, job->layer->in_bfloat16)) {
        rounded = irc_scratch(worker, job->block_rows * rounded_words(depth_of(&job->product)));
        if (!rounded) return;
    }
    Rows rows;
    while (begin < end) {
        isize strip = begin % job->strips, group = begin / job->strips % job->groups;
        isize strips = least(job->strips - strip, end - begin);
        Product product = job->product;
        product.panels += group * job->layer->weights.strides[0];
        product.encoding = ENCODING(job->layer, group), product.rounded = rounded;
        if (product.bias) product.bias += group * product.columns;
        point_at_pixels(job, begin / job->strips / job->groups * job->block_rows, group, &rows);
        product = round_taps(&product, &rows);
        multiply_block(&product, &rows, strip * TILE_COLUMNS, (strip + strips) * TILE_COLUMNS);
        begin += strips;
    }
}

SHARED void convolve(Worker *worker, const Convolve *c) {
    isize groups = c->weights.shape[0], pixels = count_pixels(c->out.shape);
    if (pixels <= 0 || !c->out.shape[3]) return;
    Product p = {
        .panels = c->weights.data,
        .bias = c->bias.data,
        .activation = c->activation,
        .widens_freely = worker->context->abilities.widens_freely,
        .columns = c->out.shape[3] / groups,
        .run = c->x.shape[3] / groups,
        .taps_down = c->window_down,
        .tap_down = c->x.strides[1] * c->dilation_down,
        .taps_across = c->window_across,
        .tap_across = c->x.strides[2] * c->dilation_across,
    };
    /* Taps that follow one another in memory are read as one. */
    if (p.tap_across == p.run) p.run *= p.taps_across, p.taps_across = 1;
    if (p.taps_across == 1 && p.tap_down == p.run) p.run *= p.taps_down, p.taps_down = 1;
    isize depth = depth_of(&p);

    /* Weights that stay in cache cost little to read again, so short blocks keep the pixels in cache too. */
    isize most_rows = depth * p.columns <= CACHED_WEIGHTS ? SHORT_BLOCK_ROWS : BLOCK_ROWS;
    isize threads = worker->context->threads;
    isize blocks = divide_up(pixels, most_rows), strips = divide_up(p.columns, TILE_COLUMNS);
    if (threads > 1 && blocks * groups * strips < 4 * threads) blocks = round_up(blocks, threads);
    ConvolveJob job = {c, p, pixels, round_up(divide_up(pixels, blocks), TILE_ROWS), groups, strips};
    /* A lone row is bound by reading the weights, as if there were several. */
    isize cost = most(pixels, FEW_ROWS) * c->out.shape[3] / (2 * LANES) * (depth + 8);
    /* Each piece rounds the rows of its block anew. */
    if (uses_bfloat16(worker, c->in_bfloat16) && pixels > FEW_ROWS)
        cost = least(cost, most(blocks * groups, 2 * threads) * CYCLES_PER_PIECE);
    irc_parallel(worker, convolve_items, &job, divide_up(pixels, job.block_rows) * groups * strips, cost);
}
