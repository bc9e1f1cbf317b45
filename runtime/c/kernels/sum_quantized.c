/* Layers from quantised values to their exact int32 sums, or to floats. */
#include "apply.h"
#include "byte_depthwise.h"
#include "byte_product.h"

static void store_tile(const void *record, const ByteTile *tile) {
    const SumQuantized *s = record;
    for (isize r = 0; r < tile->pixels; r++) {
        float *out = (float *)s->out.data + tile->out[r] + tile->channel;
        for (isize at = 0; at < tile->channels; at += LANES)
            store_first(out + at, (vec)tile->sums[r][at / LANES], tile->channels - at);
    }
}

static void sum_quantized(Worker *worker, const SumQuantized *s) {
    ByteLayer layer = {BYTE_LAYER_FIELDS(s), .residual_strides = s->out.strides, .finish = store_tile};
    (s->is_depthwise ? run_byte_depthwise : run_byte_product)(worker, &layer);
}

/* activation(sums * scales + bias + residual) */
static void scale_tile(const void *record, const ByteTile *tile) {
    const ScaleSums *s = record;
    vec values[MAX_TILE_PIXELS][4];
    isize pixels = tile->pixels, channels = tile->channels, vectors = divide_up(channels, LANES);
    for (isize v = 0; v < vectors; v++) {
        vec scales = (vec)channel_words(s->scales.data, tile, v), bias = (vec)channel_words(s->bias.data, tile, v);
        for (isize r = 0; r < pixels; r++) values[r][v] = from_int32((vec)tile->sums[r][v]) * scales + bias;
        for (isize r = 0; s->residual.data && r < pixels; r++)
            values[r][v] += (vec)channel_words(s->residual.data + tile->residual[r], tile, v);
    }
    activate(s->activation, (Target){(float *)values, STRIP_CHANNELS, pixels, vectors * LANES});
    float low = low_bound(s->activation), high = high_bound(s->activation);
    for (isize r = 0; r < pixels; r++) {
        float *out = s->out.data + tile->out[r] + tile->channel;
        for (isize v = 0; v < vectors; v++)
            store_first(out + v * LANES, clamp(values[r][v], low, high), channels - v * LANES);
    }
}

static void scale_sums(Worker *worker, const ScaleSums *s) {
    ByteLayer layer = {BYTE_LAYER_FIELDS(s), .residual_strides = s->residual.strides, .finish = scale_tile};
    (s->is_depthwise ? run_byte_depthwise : run_byte_product)(worker, &layer);
}
