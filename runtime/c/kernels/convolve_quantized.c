/* Layers with quantised inputs and results, which may add a quantised residual. */
#pragma once

#include "byte_depthwise.h"
#include "byte_product.h"
#include "functions.h"

/* With a residual, the layer's own result is rounded as if it were stored, so that fusion changes no result. */
INLINE void requantize_vectors(const ConvolveQuantized *c, const ByteTile *tile, int vectors, bool adds) {
    isize channels = tile->channels, pixels = tile->pixels, residual_zero = c->residual_zero;
    vec multipliers[4];
    UNROLLED for (int v = 0; v < vectors; v++) multipliers[v] = (vec)channel_words(c->multipliers.data, tile, v);
    Encoder encoder = make_encoder(c->zero, c->low, c->high);
    float fewest_steps = (float)c->fewest_steps, most_steps = (float)c->most_steps;
    float own_multiplier = c->own_multiplier, residual_multiplier = c->residual_multiplier;
    uint8_t *out = c->out.data + tile->channel;
    const uint8_t *residual = adds ? c->residual.data + tile->channel : NULL;
    for (isize r = 0; r < pixels; r++) {
        vec steps[4];
        UNROLLED for (int v = 0; v < vectors; v++) {
            steps[v] = from_int32((vec)tile->sums[r][v]) * multipliers[v];
            if (!adds) continue;
            isize count = v + 1 < vectors ? LANES : channels - v * LANES;
            vec own = (clamp(steps[v], fewest_steps, most_steps) + ROUNDER) - ROUNDER;
            vec other = decode(residual + tile->residual[r] + v * LANES, count, residual_zero);
            steps[v] = own * own_multiplier + other * residual_multiplier;
        }
        store_bytes(out + tile->out[r], encode(encoder, steps, vectors), channels);
    }
}

INLINE void requantize_any(const ConvolveQuantized *c, const ByteTile *tile, bool adds) {
    if (tile->channels > 3 * LANES) requantize_vectors(c, tile, 4, adds);
    else if (tile->channels > 2 * LANES) requantize_vectors(c, tile, 3, adds);
    else if (tile->channels > LANES) requantize_vectors(c, tile, 2, adds);
    else requantize_vectors(c, tile, 1, adds);
}

static void requantize_tile(const void *record, const ByteTile *tile) { requantize_any(record, tile, false); }
static void requantize_and_add_tile(const void *record, const ByteTile *tile) { requantize_any(record, tile, true); }

SHARED void convolve_quantized(Worker *worker, const ConvolveQuantized *c) {
    ByteLayer layer = {BYTE_LAYER_FIELDS(c), .bias = c->bias.data, .residual_strides = c->residual.strides,
                       .finish = c->residual.data ? requantize_and_add_tile : requantize_tile};
    (c->is_depthwise ? run_byte_depthwise : run_byte_product)(worker, &layer);
}
