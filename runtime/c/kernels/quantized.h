/* Between uint8 values and steps: floats that count how many scales a number lies from zero.

   Sums are exact, and each float operation on them rounds once. None may become a fused multiply-add, which not every
   processor has. So all instruction sets give the same quantised values. */
#pragma once

#include "../simd/bytes.h"
#include "vectors.h"

/* A zero point, and the lowest and highest value. */
typedef struct {
    ivec zero, lowest_bytes;
    vec most_steps;
} Encoder;

INLINE Encoder make_encoder(isize zero, isize low, isize high) {
    return (Encoder){(int32_t)zero + (ivec){0}, (ivec)((uint32_t)low * 0x01010101 + (uvec){0}),
                     splat((float)(high - zero))};
}

/* Up to four vectors of steps as one of quantised values. `vectors` is a constant, and no lane is NaN. */
INLINE ivec encode(Encoder e, const vec *steps, int vectors) {
    ivec qvalues[4] = {{0}};
    UNROLLED for (int v = 0; v < vectors; v++) qvalues[v] = round_to_ints(at_most(steps[v], e.most_steps)) + e.zero;
    return max_bytes(narrow_to_bytes(qvalues), e.lowest_bytes);
}

/* The steps of at most `count` quantised values. It need not be positive. */
INLINE vec decode(const uint8_t *qvalues, isize count, isize zero) {
    return count > 0 ? from_int32((vec)(widen_first(qvalues, count) - (int32_t)zero)) : splat(0);
}

/* Elementwise kernels take views of rank 4, and share them out in pieces of rows. */
enum { ROW_PIECE = 4096 };

typedef struct {
    isize image, row, column, first, count;
} RowPiece;

INLINE isize count_row_pieces(const isize *shape) { return count_pixels(shape) * divide_up(shape[3], ROW_PIECE); }

INLINE RowPiece find_row_piece(const isize *shape, isize item) {
    isize per_row = divide_up(shape[3], ROW_PIECE), pixel = item / per_row, first = item % per_row * ROW_PIECE;
    return (RowPiece){pixel / shape[2] / shape[1], pixel / shape[2] % shape[1], pixel % shape[2], first,
                      least(ROW_PIECE, shape[3] - first)};
}

INLINE void advance_row_piece(const isize *shape, RowPiece *at) {
    if ((at->first += ROW_PIECE) >= shape[3]) {
        at->first = 0;
        if (++at->column == shape[2]) at->column = 0, at->row++;
        if (at->row == shape[1]) at->row = 0, at->image++;
    }
    at->count = least(ROW_PIECE, shape[3] - at->first);
}

#define FOR_ROW_PIECES(at, shape, begin, end) \
    for (RowPiece at = find_row_piece(shape, begin); begin < end; begin++, advance_row_piece(shape, &at))
#define PIECE_OF(view, at) (PIXEL(view, at.image, at.row, at.column) + at.first)

INLINE void share_row_pieces(Worker *worker, Work *work, const void *record, const isize *shape) {
    /* About two cycles for each vector of floats. */
    irc_parallel(worker, work, record, count_row_pieces(shape), 2 * count_pixels(shape) * divide_up(shape[3], LANES));
}
