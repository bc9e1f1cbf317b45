/* From floats to uint8 values and back. */
#pragma once

#include "quantized.h"

/* NaN gives 0. */
INLINE ivec quantize_some(const float *x, isize count, float scale, Encoder encoder) {
    vec steps[4];
    UNROLLED for (int v = 0; v < 4; v++) {
        vec value = v * LANES < count ? load_first(x + v * LANES, count - v * LANES) / scale : splat(0);
        steps[v] = choose(value == value, value, splat(-INFINITY));
    }
    return encode(encoder, steps, 4);
}

static void quantize_pieces(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Quantize q = *(const Quantize *)record;
    Encoder encoder = make_encoder(q.zero, 0, 255);
    FOR_ROW_PIECES(piece, q.out.shape, begin, end) {
        const float *x = PIECE_OF(q.x, piece);
        uint8_t *out = PIECE_OF(q.out, piece);
        for (isize at = 0; at < piece.count; at += BYTE_LANES)
            store_bytes(out + at, quantize_some(x + at, piece.count - at, q.scale, encoder), piece.count - at);
    }
}

SHARED void quantize(Worker *worker, const Quantize *q) { share_row_pieces(worker, quantize_pieces, q, q->out.shape); }

static void dequantize_pieces(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Dequantize d = *(const Dequantize *)record;
    FOR_ROW_PIECES(piece, d.out.shape, begin, end) {
        const uint8_t *x = PIECE_OF(d.x, piece);
        float *out = PIECE_OF(d.out, piece);
        for (isize at = 0; at < piece.count; at += LANES)
            store_first(out + at, decode(x + at, piece.count - at, d.x_zero) * d.scale, piece.count - at);
    }
}

SHARED void dequantize(Worker *worker, const Dequantize *d) {
    share_row_pieces(worker, dequantize_pieces, d, d->out.shape);
}
