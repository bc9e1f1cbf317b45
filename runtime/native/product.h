/* Matrix products with packed weights.

   The weights' columns are padded to whole vectors and cut into panels of PANEL columns, the last perhaps narrower.
   Each panel is a contiguous matrix. The left operand is never copied: a row of it is a pointer, read at each of
   several offsets (taps) for `run` floats, which makes a convolution a product too. */
#pragma once

#include "steps.h"

enum { PANEL_VECTORS = LANES == 16 ? 4 : 2, PANEL = PANEL_VECTORS * LANES, TALLEST_TILE = 8, BLOCK_ROWS = 240 };

typedef struct {
    const float *panels;
    isize depth; /* rows per panel. One more than `tap_count * run` means that the last is the bias. */
    const float *bias;
    const isize *taps;
    isize tap_count, run;
    isize integer; /* whether each 32 bits of the operands are two int16, and the sums int32 */
} Weights;

typedef struct {
    Image x; /* its strides lead from one window to the next */
    Weights weights;
    Result result;
} Convolution;

/* `out = x @ weights + bias` for plain matrices, on this thread. */
typedef struct {
    const float *x;
    isize x_stride;
    const float *panels, *bias;
    float *out;
    isize out_stride, rows, depth, columns;
} Matrices;

void run_convolution(const Convolution *c);
void multiply_matrices(Matrices m);
void pack_panels(float *panels, const float *from, isize rows, isize columns, isize row_stride, isize column_stride);
