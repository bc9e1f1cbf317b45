/* Products of small matrices that are read where they lie, with no packing. */
#pragma once

#include "vectors.h"

/* `out = out * shares + a @ b`, with one share per row; without shares, `out = a @ b`.
   The rows of `b` and `out` are whole vectors. */
typedef struct {
    const float *a, *b, *shares;
    float *out;
    isize rows, depth, vectors;
    isize a_row, a_step, b_row, out_row; /* strides */
    uintptr_t ahead;                     /* a matrix like `b` to fetch meanwhile */
    isize ahead_row;
} StridedProduct;

/* `height` and `vectors` are constants, so that the sums live in registers. */
INLINE void multiply_strided_tile(const StridedProduct *p, isize row, isize column, int height, int vectors) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    isize a_row = p->a_row, a_step = p->a_step, b_row = p->b_row, out_row = p->out_row;
    UNROLLED for (int r = 0; r < height; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = splat(0);
    }
    const float *a = p->a + row * a_row, *b = p->b + column;
    uintptr_t ahead = p->ahead + (uintptr_t)column * sizeof(float),
              ahead_step = (uintptr_t)p->ahead_row * sizeof(float);
    for (isize left = p->depth; left; left--, a += a_step, b += b_row, ahead += ahead_step) {
        if (!row) {
            UNROLLED for (int at = 0; at < vectors * LANES; at += PANEL) __builtin_prefetch((const float *)ahead + at);
        }
        vec factors[TILE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) factors[v] = load(b + v * LANES);
        UNROLLED for (int r = 0; r < height; r++) {
            vec element = splat(a[r * a_row]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = multiply_add(element, factors[v], sums[r][v]);
        }
    }
    float *out = p->out + row * out_row + column;
    if (p->shares) {
        UNROLLED for (int r = 0; r < height; r++) {
            vec share = splat(p->shares[row + r]);
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(load(out + r * out_row + v * LANES), share, sums[r][v]);
        }
    }
    UNROLLED for (int r = 0; r < height; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) store(out + r * out_row + v * LANES, sums[r][v]);
    }
}

/* Tiles of 4 and 3 rows keep the multipliers busier than the tallest one with a rest of 1 or 2. */
INLINE void multiply_strided_rows(const StridedProduct *p, isize column, int vectors) {
    for (isize row = 0, left; (left = p->rows - row);) {
        if (left == TILE_ROWS || left >= TILE_ROWS + (TILE_ROWS > 4 ? 3 : 0))
            multiply_strided_tile(p, row, column, TILE_ROWS, vectors), row += TILE_ROWS;
        else if (TILE_ROWS > 4 && left >= 4 && left != 5 && left != 6)
            multiply_strided_tile(p, row, column, 4, vectors), row += 4;
        else if (TILE_ROWS > 3 && left >= 3) multiply_strided_tile(p, row, column, 3, vectors), row += 3;
        else if (TILE_ROWS > 2 && left == 2) multiply_strided_tile(p, row, column, 2, vectors), row += 2;
        else multiply_strided_tile(p, row, column, 1, vectors), row += 1;
    }
}

SHARED void multiply_strided(const StridedProduct *p) {
    for (isize done = 0, vectors; done < p->vectors; done += vectors) {
        isize left = p->vectors - done;
        vectors = left <= TILE_VECTORS ? left : divide_up(left, divide_up(left, TILE_VECTORS));
        if (vectors == 1) multiply_strided_rows(p, done * LANES, 1);
        else if (vectors == 2) multiply_strided_rows(p, done * LANES, 2);
#if TILE_VECTORS == 4
        else if (vectors == 3) multiply_strided_rows(p, done * LANES, 3);
        else multiply_strided_rows(p, done * LANES, 4);
#endif
    }
}
