/* Depthwise convolution of quantised values.

   Four rows of the window make a band. Their values are interleaved into one word per channel, so that a dot product
   takes a whole column of the band. The weights lie likewise, as `[1, bands, window_across, channels]` words. */
#pragma once

#include "byte_layer.h"

/* So many results of a row are computed from one stretch of interleaved inputs, kept in the first-level cache. */
enum { DEPTHWISE_STRETCH = 4 * MAX_TILE_PIXELS };

/* How many pixels of the input this many results span. */
INLINE isize depthwise_span(const ByteLayer *layer, isize results) {
    return (results - 1) * layer->stride_across + (layer->window_across - 1) * layer->dilation_across + 1;
}

/* Where the window ends within a band, its last row is repeated, and meets weights of zero. */
INLINE void interleave_band(const ByteLayer *layer, const uint8_t *x, isize band, isize pixels, isize channels,
                            ivec *words) {
    isize down = layer->x.strides[1] * layer->dilation_down, across = layer->x.strides[2], offsets[4];
    UNROLLED for (int r = 0; r < 4; r++) offsets[r] = least(4 * band + r, layer->window_down - 1) * down;
    for (isize pixel = 0; pixel < pixels; pixel++) {
        ivec rows[4];
        UNROLLED for (int r = 0; r < 4; r++)
            rows[r] = shift_qvalues(load_bytes(x + pixel * across + offsets[r], channels));
        interleave_bytes(rows, words + 4 * pixel);
    }
}

/* Adds vector `v` of each pixel's window to `sums`: times the weights or, if `is_plain`, as it is. */
INLINE void sum_windows(const ByteLayer *layer, const ivec *words, isize band_stride, const ByteTile *tile, isize v,
                        bool is_plain, ivec *sums) {
    const int32_t *weights = layer->weights.data + tile->channel + v * LANES;
    isize pixel_step = 4 * layer->stride_across, tap_step = 4 * layer->dilation_across;
    for (isize band = 0; band < layer->weights.shape[1]; band++) {
        const ivec *x = words + band * band_stride + v;
        ivec ones = (0x01010101 >> 8 * most(4 * band + 4 - layer->window_down, 0)) + (ivec){0};
        for (isize tap = 0; tap < layer->window_across; tap++, weights += layer->weights.strides[2]) {
            ivec w = is_plain ? ones : load_words(weights);
            UNROLLED for (int r = 0; r < MAX_TILE_PIXELS; r++)
                sums[r] = dot_shifted(x[tap * tap_step + r * pixel_step], w, sums[r]);
        }
    }
}

INLINE void convolve_depthwise_tile(const ByteLayer *layer, const ivec *words, isize band_stride, ByteTile *tile) {
    for (isize v = 0; v * LANES < tile->channels; v++) {
        ivec sums[MAX_TILE_PIXELS], start = first_sums(layer, tile, v);
        UNROLLED for (int r = 0; r < MAX_TILE_PIXELS; r++) sums[r] = start;
        sum_windows(layer, words, band_stride, tile, v, false, sums);
        UNROLLED for (int r = 0; r < MAX_TILE_PIXELS; r++) tile->sums[r][v] = sums[r];
        if (!layer->weight_zeros) continue;
        ivec qvalue_sums[MAX_TILE_PIXELS] = {{0}};
        sum_windows(layer, words, band_stride, tile, v, true, qvalue_sums);
        uvec zeros = channel_words(layer->weight_zeros, tile, v);
        UNROLLED for (int r = 0; r < MAX_TILE_PIXELS; r++)
            tile->sums[r][v] = (ivec)((uvec)sums[r] - zeros * (uvec)qvalue_sums[r]);
    }
}

/* An item is one stretch of a row. A tile that ends early still sums what the scratch memory holds, and drops it. */
static void convolve_depthwise_items(Worker *worker, const void *record, isize begin, isize end) {
    const ByteLayer layer = *(const ByteLayer *)record;
    isize height = layer.shape[1], width = layer.shape[2], channels = layer.shape[3], bands = layer.weights.shape[1];
    isize band_stride = 4 * depthwise_span(&layer, DEPTHWISE_STRETCH), stretches = divide_up(width, DEPTHWISE_STRETCH);
    ivec *words = (ivec *)irc_scratch(worker, bands * band_stride * LANES);
    isize out[DEPTHWISE_STRETCH], residual[DEPTHWISE_STRETCH];
    ByteTile tile;
    for (isize item = begin; words && item < end; item++) {
        isize first = item % stretches * DEPTHWISE_STRETCH, count = least(DEPTHWISE_STRETCH, width - first);
        isize row = item / stretches % height, image = item / stretches / height;
        const uint8_t *x = PIXEL(layer.x, image, row * layer.stride_down, first * layer.stride_across);
        for (isize at = 0; at < count; at++) {
            out[at] = pixel_offset(layer.out_strides, image, row, first + at);
            residual[at] = pixel_offset(layer.residual_strides, image, row, first + at);
        }
        for (tile.channel = 0; tile.channel < channels; tile.channel += STRIP_CHANNELS) {
            tile.channels = least(STRIP_CHANNELS, channels - tile.channel);
            for (isize band = 0; band < bands; band++)
                interleave_band(&layer, x + tile.channel, band, depthwise_span(&layer, count), tile.channels,
                                words + band * band_stride);
            for (isize at = 0; at < count; at += MAX_TILE_PIXELS) {
                tile.pixels = least(MAX_TILE_PIXELS, count - at), tile.out = out + at, tile.residual = residual + at;
                convolve_depthwise_tile(&layer, words + 4 * at * layer.stride_across, band_stride, &tile);
                layer.finish(layer.record, &tile);
            }
        }
    }
}

SHARED void run_byte_depthwise(Worker *worker, const ByteLayer *layer) {
    const isize *shape = layer->shape;
    isize taps = least(layer->weights.shape[1] * layer->window_across, 1 << 16);
    isize cost = count_pixels(shape) * divide_up(shape[3], LANES) * (taps / 2 + 4);
    irc_parallel(worker, convolve_depthwise_items, layer, shape[0] * shape[1] * divide_up(shape[2], DEPTHWISE_STRETCH),
                 cost);
}
