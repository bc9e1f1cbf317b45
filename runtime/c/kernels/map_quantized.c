/* Elementwise ops on uint8 values. */
#include "quantized.h"

static void look_up_pieces(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const LookUp l = *(const LookUp *)record;
    /* A copy that no store can change may stay in registers. */
    _Alignas(IRC_ALIGNMENT) uint8_t table[256];
    memcpy(table, l.table.data, sizeof table);
    FOR_ROW_PIECES(piece, l.out.shape, begin, end) {
        const uint8_t *x = PIECE_OF(l.x, piece);
        uint8_t *out = PIECE_OF(l.out, piece);
        for (isize at = 0; at < piece.count; at += BYTE_LANES)
            store_bytes(out + at, look_up_bytes(table, load_bytes(x + at, piece.count - at)), piece.count - at);
    }
}

static void look_up(Worker *worker, const LookUp *l) { share_row_pieces(worker, look_up_pieces, l, l->out.shape); }

INLINE ivec combine_some(const CombineQuantized *c, const uint8_t *a, const uint8_t *b, isize count, Encoder encoder) {
    vec steps[4];
    UNROLLED for (int v = 0; v < 4; v++) {
        isize at = v * LANES;
        vec x = decode(a + at, count - at, c->a_zero), y = decode(b + at, count - at, c->b_zero);
        steps[v] = c->multiplies ? x * y * c->a_multiplier : x * c->a_multiplier + y * c->b_multiplier;
    }
    return encode(encoder, steps, 4);
}

static void combine_pieces(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const CombineQuantized c = *(const CombineQuantized *)record;
    Encoder encoder = make_encoder(c.zero, c.low, c.high);
    FOR_ROW_PIECES(piece, c.out.shape, begin, end) {
        const uint8_t *a = PIECE_OF(c.a, piece), *b = PIECE_OF(c.b, piece);
        uint8_t *out = PIECE_OF(c.out, piece);
        isize left = piece.count;
        for (; left >= BYTE_LANES; left -= BYTE_LANES, a += BYTE_LANES, b += BYTE_LANES, out += BYTE_LANES)
            store_words(out, combine_some(&c, a, b, BYTE_LANES, encoder));
        if (left) store_bytes(out, combine_some(&c, a, b, left, encoder), left);
    }
}

static void combine_quantized(Worker *worker, const CombineQuantized *c) {
    share_row_pieces(worker, combine_pieces, c, c->out.shape);
}
