/* The steps of the usual LSTM and GRU cells. The inputs of all steps are already projected into `sums`. */
#include "functions.h"
#include "product.h"

/* All arrays are contiguous. `h` and `c` hold the first states, and are left with the last. */
typedef struct {
    const float *sums, *panels, *bias;
    float *outputs, *h, *c; /* without `c`, the cell is a GRU whose reset gate follows the product */
    isize steps, batch, hidden, reverse;
} Recurrence;

/* The gates lie in the order input, output, forget, candidate. */
static void lstm_cell(const float *given, const float *recalled, float *h, float *c, isize hidden) {
    for (isize at = 0, left = hidden; left > 0; at += LANES, left -= LANES) {
        vec gates[4];
        UNROLLED for (int gate = 0; gate < 4; gate++) {
            vec sum = load_first(given + gate * hidden + at, left) + load_first(recalled + gate * hidden + at, left);
            gates[gate] = gate < 3 ? sigmoid(sum) : hyperbolic_tangent(sum);
        }
        vec cell = gates[2] * load_first(c + at, left) + gates[0] * gates[3];
        store_first(c + at, cell, left);
        store_first(h + at, gates[1] * hyperbolic_tangent(cell), left);
    }
}

/* The gates lie in the order update, reset, candidate. */
static void gru_cell(const float *given, const float *recalled, float *h, isize hidden) {
    for (isize at = 0, left = hidden; left > 0; at += LANES, left -= LANES) {
        vec x[3], r[3];
        UNROLLED for (int gate = 0; gate < 3; gate++) {
            x[gate] = load_first(given + gate * hidden + at, left);
            r[gate] = load_first(recalled + gate * hidden + at, left);
        }
        vec candidate = hyperbolic_tangent(r[2] * sigmoid(x[1] + r[1]) + x[2]);
        store_first(h + at, (load_first(h + at, left) - candidate) * sigmoid(x[0] + r[0]) + candidate, left);
    }
}

/* The rows of a batch never meet, so a thread takes some of them through all steps. */
static void recur_rows(const void *record, isize begin, isize end) {
    const Recurrence *r = record;
    isize hidden = r->hidden, width = (r->c ? 4 : 3) * hidden, rows = end - begin;
    float *recalled = scratch(OPERANDS, rows * width), *h = r->h + begin * hidden;
    for (isize count = 0; recalled && count < r->steps; count++) {
        isize first = (r->reverse ? r->steps - 1 - count : count) * r->batch + begin;
        multiply_matrices((Matrices){
            .x = h, .x_stride = hidden, .panels = r->panels, .bias = r->bias,
            .out = recalled, .out_stride = width, .rows = rows, .depth = hidden, .columns = width});
        for (isize row = 0; row < rows; row++) {
            const float *given = r->sums + (first + row) * width;
            if (r->c) lstm_cell(given, recalled + row * width, h + row * hidden, r->c + (begin + row) * hidden, hidden);
            else gru_cell(given, recalled + row * width, h + row * hidden, hidden);
        }
        memcpy(r->outputs + first * hidden, h, 4 * rows * hidden);
    }
}

EXPORT void recur(const Recurrence *r) {
    /* Fewer than a tile's rows per piece would only read the weights more often. */
    parallel(recur_rows, r, r->batch, r->batch / 6 * CYCLES_PER_PIECE);
}
