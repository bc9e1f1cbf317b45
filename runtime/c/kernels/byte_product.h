/* Dense layers and convolutions of quantised values, as products with packed weights.

   The weights lie in panels as in product.h, but each element is a word that holds four rows of a column. A pixel's
   inputs are read in one run for each tap, a word at a time. So up to three bytes past a run are read too, which must
   exist, and which meet weights of zero. */
#pragma once

#include "byte_layer.h"

enum {
    /* Each block passes over all weights, so it is long unless those stay in cache. Both are whole tiles. */
    BYTE_BLOCK_PIXELS = 240,
    BYTE_SHORT_BLOCK_PIXELS = 96,
    BYTE_CACHED_WEIGHTS = 1 << 19, /* so many bytes stay in the second-level cache beside the pixels */
    CACHE_LINE = 64
};

/* An item is one strip of one group, for one block of pixels. */
typedef struct {
    const ByteLayer *layer;
    isize pixels, block_pixels, groups, strips, group_channels;
    isize run, run_words, tap_down, tap_across;
} ByteProduct;

/* The last pixel is repeated, so that a tile may be taller than what is left. */
typedef struct {
    isize count;
    const uint8_t *x[BYTE_BLOCK_PIXELS + BYTE_TILE_ROWS];
    isize out[BYTE_BLOCK_PIXELS], residual[BYTE_BLOCK_PIXELS];
    uint32_t qvalue_sums[BYTE_BLOCK_PIXELS];
} ByteBlock;

/* The weights of the next strip, which are fetched little by little while this one is multiplied. */
typedef struct {
    uintptr_t address, step;
} Lookahead;

/* The micro-kernel, for the vectors from `first` of a strip. `height` and `vectors` are constants, so that the sums
   live in registers. */
INLINE void multiply_byte_tile(const ByteProduct *p, const uint8_t *const *pixels, const int32_t *strip,
                               const ivec *starts, int height, int first, int vectors, Lookahead ahead,
                               ByteTile *tile) {
    ivec sums[BYTE_TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = starts[first + v];
    const ByteLayer *layer = p->layer;
    isize panel_stride = layer->weights.strides[1], run_bytes = 4 * p->run_words;
    const int32_t *weights = strip + first * LANES / PANEL * panel_stride;
    const uint8_t *x[BYTE_TILE_ROWS];
    UNROLLED for (int r = 0; r < height; r++) x[r] = pixels[r];
    isize down = 0, across = 0;
    do {
        isize at = down * p->tap_down + across * p->tap_across, end = at + run_bytes;
        do {
            ivec w[TILE_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++)
                w[v] = load_words(weights + v * LANES / PANEL * panel_stride + v * LANES % PANEL);
            __builtin_prefetch((const void *)ahead.address, 0, 2);
            UNROLLED for (int r = 0; r < height; r++) {
                ivec a = shift_qvalues(splat_word(x[r] + at));
                UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = dot_shifted(a, w[v], sums[r][v]);
            }
            weights += PANEL, ahead.address += ahead.step;
        } while ((at += 4) < end);
        if (++across == layer->window_across) across = 0, down++;
    } while (down < layer->window_down);
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < vectors; v++) tile->sums[r][first + v] = sums[r][v];
}

INLINE void multiply_tile_of_height(const ByteProduct *p, const uint8_t *const *pixels, const int32_t *strip,
                                    const ivec *starts, int height, Lookahead ahead, ByteTile *tile) {
    for (int first = 0; first < 4 && first * LANES < tile->channels; first += TILE_VECTORS) {
        isize left = tile->channels - first * LANES;
        if (left <= LANES) multiply_byte_tile(p, pixels, strip, starts, height, first, 1, ahead, tile);
#if TILE_VECTORS == 4
        else if (left <= 2 * LANES) multiply_byte_tile(p, pixels, strip, starts, height, first, 2, ahead, tile);
        else if (left <= 3 * LANES) multiply_byte_tile(p, pixels, strip, starts, height, first, 3, ahead, tile);
#endif
        else multiply_byte_tile(p, pixels, strip, starts, height, first, TILE_VECTORS, ahead, tile);
    }
}

SHARED void multiply_byte_strip(const ByteProduct *p, const ByteBlock *block, isize group, isize column) {
    const ByteLayer *layer = p->layer;
    const isize *strides = layer->weights.strides;
    const int32_t *strip = layer->weights.data + group * strides[0] + column / PANEL * strides[1];
    ByteTile tile;
    tile.channel = group * p->group_channels + column,
    tile.channels = least(STRIP_CHANNELS, p->group_channels - column);
    ivec starts[4];
    UNROLLED for (int v = 0; v < 4; v++) starts[v] = first_sums(layer, &tile, v);

    isize step = least(CACHE_LINE, divide_up(4 * STRIP_CHANNELS, divide_up(block->count, BYTE_TILE_ROWS)));
    Lookahead ahead = {(uintptr_t)(strip + divide_up(tile.channels, PANEL) * strides[1]), (uintptr_t)step};
    for (isize pixel = 0; pixel < block->count; pixel += tile.pixels) {
        /* Two tiles of 4 rows keep the multipliers busier than one of 6 and one of 2. */
        isize left = block->count - pixel;
        tile.pixels = BYTE_TILE_ROWS > 4 && left == 8 ? 4 : least(left, BYTE_TILE_ROWS);
        tile.out = block->out + pixel, tile.residual = block->residual + pixel;
        const uint8_t *const *x = block->x + pixel;
        if (tile.pixels == 1) multiply_tile_of_height(p, x, strip, starts, 1, ahead, &tile);
#if BYTE_TILE_ROWS > 4
        else if (tile.pixels <= 4) multiply_tile_of_height(p, x, strip, starts, 4, ahead, &tile);
#endif
        else multiply_tile_of_height(p, x, strip, starts, BYTE_TILE_ROWS, ahead, &tile);
        ahead.address += ahead.step * (uintptr_t)layer->weights.shape[2];
        for (isize v = 0; layer->weight_zeros && v * LANES < tile.channels; v++) {
            uvec zeros = channel_words(layer->weight_zeros, &tile, v);
            for (isize r = 0; r < tile.pixels; r++)
                tile.sums[r][v] = (ivec)((uvec)tile.sums[r][v] - zeros * block->qvalue_sums[pixel + r]);
        }
        layer->finish(layer->record, &tile);
    }
}

/* Of the shifted quantised values in a pixel's window. */
static uint32_t sum_of_qvalues(const ByteProduct *p, const uint8_t *pixel) {
    const ByteLayer *layer = p->layer;
    ivec sums = {0}, ones = sums + 0x01010101;
    for (isize down = 0; down < layer->window_down; down++) {
        for (isize across = 0; across < layer->window_across; across++) {
            const uint8_t *x = pixel + down * p->tap_down + across * p->tap_across;
            for (isize at = 0; at < p->run; at += BYTE_LANES)
                sums = dot_bytes(load_bytes(x + at, p->run - at), ones, sums);
        }
    }
    uint32_t total = (uint32_t)(-QVALUE_SHIFT * layer->window_down * layer->window_across * p->run);
    for (int lane = 0; lane < LANES; lane++) total += (uint32_t)sums[lane];
    return total;
}

static void find_byte_block(const ByteProduct *p, isize first, isize group, ByteBlock *block) {
    const ByteLayer *layer = p->layer;
    isize height = layer->shape[1], width = layer->shape[2], count = least(p->block_pixels, p->pixels - first);
    isize column = first % width, row = first / width % height, image = first / width / height;
    isize x_step = layer->x.strides[2] * layer->stride_across;
    isize out_step = layer->out_strides[2], residual_step = layer->residual_strides[2];
    for (isize at = 0; at < count; column = 0) {
        const uint8_t *x = PIXEL(layer->x, image, row * layer->stride_down, 0) + group * p->run;
        isize out = pixel_offset(layer->out_strides, image, row, 0);
        isize residual = pixel_offset(layer->residual_strides, image, row, 0);
        for (; column < width && at < count; column++, at++) {
            block->x[at] = x + column * x_step;
            block->out[at] = out + column * out_step, block->residual[at] = residual + column * residual_step;
        }
        if (++row == height) row = 0, image++;
    }
    block->count = count;
    for (isize at = count; at < count + BYTE_TILE_ROWS; at++) block->x[at] = block->x[count - 1];
    for (isize at = 0; layer->weight_zeros && at < count; at++)
        block->qvalue_sums[at] = sum_of_qvalues(p, block->x[at]);
}

static void multiply_byte_items(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const ByteProduct *p = record;
    ByteBlock block;
    while (begin < end) {
        isize group = begin / p->strips % p->groups;
        find_byte_block(p, begin / p->strips / p->groups * p->block_pixels, group, &block);
        for (isize strip = begin % p->strips; strip < p->strips && begin < end; strip++, begin++)
            multiply_byte_strip(p, &block, group, strip * STRIP_CHANNELS);
    }
}

/* The window and the run are not empty. */
SHARED void run_byte_product(Worker *worker, const ByteLayer *layer) {
    isize groups = layer->weights.shape[0], words = layer->weights.shape[2], pixels = count_pixels(layer->shape);
    if (pixels <= 0) return;
    ByteProduct p = {
        .layer = layer,
        .pixels = pixels,
        .groups = groups,
        .group_channels = layer->shape[3] / groups,
        .run = layer->x.shape[3] / groups,
        .tap_down = layer->x.strides[1] * layer->dilation_down,
        .tap_across = layer->x.strides[2] * layer->dilation_across,
    };
    p.run_words = divide_up(p.run, 4), p.strips = divide_up(p.group_channels, STRIP_CHANNELS);

    /* Weights that stay in cache cost little to read again, so short blocks keep the pixels in cache too. */
    bool stays_in_cache = 4 * words * p.group_channels <= BYTE_CACHED_WEIGHTS;
    isize blocks = divide_up(pixels, stays_in_cache ? BYTE_SHORT_BLOCK_PIXELS : BYTE_BLOCK_PIXELS);
    isize threads = worker->context->threads;
    if (threads > 1 && blocks * groups * p.strips < 4 * threads) blocks = round_up(blocks, threads);
    p.block_pixels = round_up(divide_up(pixels, blocks), BYTE_TILE_ROWS);
    /* A lone pixel is bound by reading the weights, as if there were several. */
    isize cost = most(pixels, 4) * layer->shape[3] / (2 * LANES) * (words + 8);
    irc_parallel(worker, multiply_byte_items, &p, divide_up(pixels, p.block_pixels) * groups * p.strips, cost);
}
