/* The steps of the usual LSTM and GRU cells. The inputs of all steps are already projected into `sums`. */
#include "product.h"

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

/* The gates lie in the order update, reset, candidate. The reset gate follows the product. */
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
static void recur_rows(Worker *worker, const void *record, isize begin, isize end) {
    const Recur *r = record;
    isize steps = r->sums.shape[0], batch = r->sums.shape[1], width = r->sums.shape[2], rows = end - begin;
    isize hidden = r->outputs.shape[2];
    float *recalled = irc_scratch(worker, rows * width), *h = r->states.data + begin * hidden;
    Product product = plain_product(r->weights.data, r->bias.data, hidden, width);
    product.encoding = ENCODING(r, 0);
    for (isize count = 0; recalled && count < steps; count++) {
        isize first = (r->reverse ? steps - 1 - count : count) * batch + begin;
        multiply_matrices(&product,
                          (Matrices){.x = h, .x_stride = hidden, .out = recalled, .out_stride = width, .count = rows});
        for (isize row = 0; row < rows; row++) {
            const float *given = r->sums.data + (first + row) * width;
            float *own = h + row * hidden;
            if (r->states.shape[0] == 2) lstm_cell(given, recalled + row * width, own, own + batch * hidden, hidden);
            else gru_cell(given, recalled + row * width, own, hidden);
        }
        memcpy(r->outputs.data + first * hidden, h, sizeof(float) * (size_t)(rows * hidden));
    }
}

/* `states` holds the first `h`, and for an LSTM the first `c`, and is left with the last. */
static void recur(Worker *worker, const Recur *r) {
    /* Fewer than a tile's rows per piece would only read the weights more often. */
    isize batch = r->sums.shape[1];
    irc_parallel(worker, recur_rows, r, batch, batch / TILE_ROWS * CYCLES_PER_PIECE);
}
