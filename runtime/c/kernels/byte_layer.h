/* What the layers that multiply uint8 values by int8 weights share.

   With values a and b, and zero points y and z:  sum (a - y)(b - z) = sum ab - y sum (b - z) - z sum a.
   All of it wraps around in 32 bits, so the result is exact if it fits. A layer computes its sums a tile at a time,
   and hands each to a function that turns them into results while they are in the first-level cache. */
#pragma once

#include "quantized.h"

/* A strip is the channels that make one vector of bytes. Seven pixels divide the widths of most image models. */
enum { STRIP_CHANNELS = BYTE_LANES, MAX_TILE_PIXELS = 7 };

typedef struct {
    ivec sums[MAX_TILE_PIXELS][4];
    const isize *out, *residual; /* where each pixel begins in those arrays */
    isize pixels, channel, channels;
} ByteTile;

typedef void FinishTile(const void *record, const ByteTile *tile);

typedef struct {
    ConstBytes4 x;
    ConstInts4 weights;
    const int32_t *centred_sums, *weight_zeros, *bias; /* by channel; the last two may be null */
    isize x_zero, window_down, window_across, stride_down, stride_across, dilation_down, dilation_across;
    const isize *shape, *out_strides, *residual_strides;
    FinishTile *finish;
    const void *record;
} ByteLayer;

/* The fields that every such kernel's record has under the same names. */
#define BYTE_LAYER_FIELDS(r)                                                                                      \
    .x = r->x, .weights = r->weights, .centred_sums = r->centred_sums.data, .weight_zeros = r->weight_zeros.data, \
    .window_down = r->window_down, .window_across = r->window_across, .stride_down = r->stride_down,              \
    .stride_across = r->stride_across, .dilation_down = r->dilation_down, .dilation_across = r->dilation_across,  \
    .x_zero = r->x_zero, .shape = r->out.shape, .out_strides = r->out.strides, .record = r

INLINE isize pixel_offset(const isize *strides, isize image, isize row, isize column) {
    return image * strides[0] + row * strides[1] + column * strides[2];
}

/* Vector `v` of a tile's channels, from an array by channel that may be null. */
INLINE uvec channel_words(const void *array, const ByteTile *tile, isize v) {
    if (!array || v * LANES >= tile->channels) return (uvec){0};
    return (uvec)load_first((const float *)array + tile->channel + v * LANES, tile->channels - v * LANES);
}

/* The terms that are the same for all pixels. */
INLINE ivec first_sums(const ByteLayer *layer, const ByteTile *tile, isize v) {
    uint32_t x_zero = (uint32_t)(layer->x_zero - QVALUE_SHIFT);
    return (ivec)(channel_words(layer->bias, tile, v) - x_zero * channel_words(layer->centred_sums, tile, v));
}
