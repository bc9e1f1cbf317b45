/* 3x3 convolution by Winograd's F(2, 3) and F(4, 3), with the matrices of the NumPy kernel written out. */
#include "convolve.c"

enum {
    LARGEST_SIDE = 6,
    MAX_TILES = 54, /* whose spectra stay in the second-level cache */
    MIN_TILES = 12  /* that repay reading the larger weights */
};

/* A block of tiles. Each place in a tile has a slot in `spectra`, which holds its inputs and later its products. */
typedef struct {
    const Winograd *layer;
    isize side, down, across, first, count, tile_stride, slot;
    Worker *owner;
    float *spectra, *energies;
} Tiles;

typedef struct {
    isize image, row, column;
} Corner;

static Corner corner_of(const Tiles *t, isize tile) {
    isize step = t->side - 2, line = (t->first + tile) / t->across;
    return (Corner){line / t->down, line % t->down * step, (t->first + tile) % t->across * step};
}

INLINE vec plus(vec sum, float factor, vec term) { return multiply_add(splat(factor), term, sum); }

INLINE void to_spectrum(int side, const vec *d, vec *s) {
    if (side == 4) {
        s[0] = d[0] - d[2], s[1] = d[1] + d[2], s[2] = d[2] - d[1], s[3] = d[1] - d[3];
        return;
    }
    vec even = d[4] - d[2], odd = d[3] - d[1];
    s[0] = plus(d[0] - d[2] + even, 1.5f, odd), s[5] = plus(d[5] - d[3] - odd, 1.5f, even);
    s[1] = plus(plus(d[4] - d[1], 0.5f, d[2]), 2.5f, d[3]), s[2] = plus(plus(d[4] + d[1], -2.5f, d[2]), 0.5f, d[3]);
    s[3] = plus(even, 2, odd), s[4] = plus(even, -0.5f, odd);
}

INLINE void from_spectrum(int side, const vec *s, vec *y) {
    vec sum = s[1] + s[2], difference = s[1] - s[2];
    if (side == 4) {
        y[0] = s[0] + sum, y[1] = difference - s[3];
        return;
    }
    y[0] = s[0] + sum + s[3] + s[4], y[1] = plus(plus(difference, 0.5f, s[3]), -2, s[4]);
    y[2] = plus(plus(sum, 0.25f, s[3]), 4, s[4]), y[3] = plus(plus(difference, 0.125f, s[3]), -8, s[4]) + s[5];
}

/* Beyond the image, a tile repeats the last row and column. They reach only outputs that are left out. */
INLINE void transform_input(const Tiles *t, isize tile, int side) {
    const ConstFloats4 x = t->layer->x;
    Corner at = corner_of(t, tile);
    isize slot = t->slot, columns[LARGEST_SIDE];
    vec energy = {0};
    UNROLLED for (int j = 0; j < side; j++) columns[j] = least(at.column + j, x.shape[2] - 1) * x.strides[2];
    for (isize channel = 0, left = x.shape[3]; left > 0; channel += LANES, left -= LANES) {
        vec line[LARGEST_SIDE], result[LARGEST_SIDE], half[LARGEST_SIDE][LARGEST_SIDE];
        for (int i = 0; i < side; i++) {
            const float *from = PIXEL(x, at.image, least(at.row + i, x.shape[1] - 1), 0) + channel;
            vec squares = {0};
            UNROLLED for (int j = 0; j < side; j++) {
                line[j] = load_first(from + columns[j], left);
                squares = multiply_add(line[j], line[j], squares);
            }
            energy += squares;
            to_spectrum(side, line, half[i]);
        }
        float *to = t->spectra + tile * t->tile_stride + channel;
        for (int j = 0; j < side; j++) {
            UNROLLED for (int i = 0; i < side; i++) line[i] = half[i][j];
            to_spectrum(side, line, result);
            UNROLLED for (int i = 0; i < side; i++) store(to + (i * side + j) * slot, result[i]);
        }
    }
    t->energies[tile] = sum_of_lanes(energy);
}

/* The window's middle comes first, which is never padding. */
INLINE bool window_exceeds(const ConstFloats4 *x, isize image, isize row, isize column, float bound) {
    for (int tap = 4; tap < 13; tap++) {
        const float *pixel = PIXEL(*x, image, row + tap % 9 / 3, column + tap % 3);
        for (isize at = 0; at < x->shape[3]; at += LANES)
            if (any_lane(absolute(load_first(pixel + at, x->shape[3] - at)) > bound)) return true;
    }
    return false;
}

/* Each output takes on rounding errors of a millionth of its tile's largest input, and any NaN or infinity in it.
   So the tile must be finite, and either all zeros or without a window that is tiny beside it. */
static bool is_sound(const ConstFloats4 *x, Corner at, isize rows, isize columns, float energy) {
    if (!(energy < 0x1p100f)) return false;
    bool is_faint = energy < 0x1p-80f;
    float bound = is_faint ? 0 : sqrtf(energy) * 0x1p-10f;
    for (isize i = 0; i < rows; i++)
        for (isize j = 0; j < columns; j++)
            if (window_exceeds(x, at.image, at.row + i, at.column + j, bound) == is_faint) return false;
    return true;
}

static void convolve_directly(Worker *worker, const Winograd *w, Corner at, isize images, isize rows, isize columns) {
    Convolve c = {.x = w->x,
                  .weights = w->weights,
                  .remainders = w->remainders,
                  .scales = w->scales,
                  .zeros = w->zeros,
                  .format = w->format,
                  .block = w->block,
                  .period = w->period,
                  .bias = w->bias,
                  .residual = w->residual,
                  .out = w->out,
                  .window_down = 3,
                  .window_across = 3,
                  .stride_down = 1,
                  .stride_across = 1,
                  .dilation_down = 1,
                  .dilation_across = 1,
                  .activation = w->activation};
    c.x.data = PIXEL(c.x, at.image, at.row, at.column), c.out.data = PIXEL(c.out, at.image, at.row, at.column);
    if (c.residual.data) c.residual.data = PIXEL(c.residual, at.image, at.row, at.column);
    c.out.shape[0] = images, c.out.shape[1] = rows, c.out.shape[2] = columns;
    convolve(worker, &c);
}

INLINE void transform_output(Worker *worker, const Tiles *t, isize tile, int side) {
    const Winograd *w = t->layer;
    const Floats4 out = w->out;
    const ConstFloats4 residual = w->residual;
    Corner at = corner_of(t, tile);
    isize slot = t->slot, rows = least(side - 2, out.shape[1] - at.row),
          columns = least(side - 2, out.shape[2] - at.column);
    if (!is_sound(&w->x, at, rows, columns, t->energies[tile])) {
        convolve_directly(worker, w, at, 1, rows, columns);
        return;
    }
    float low = low_bound(w->activation), high = high_bound(w->activation);
    for (isize channel = 0, left = out.shape[3]; left > 0; channel += LANES, left -= LANES) {
        vec line[LARGEST_SIDE], result[LARGEST_SIDE], half[LARGEST_SIDE][LARGEST_SIDE];
        const float *from = t->spectra + tile * t->tile_stride + channel;
        for (int j = 0; j < side; j++) {
            UNROLLED for (int i = 0; i < side; i++) line[i] = load_first(from + (i * side + j) * slot, left);
            from_spectrum(side, line, half[j]);
        }
        vec bias = w->bias.data ? load_first(w->bias.data + channel, left) : splat(0);
        for (int i = 0; i < rows; i++) {
            UNROLLED for (int j = 0; j < side; j++) line[j] = half[j][i];
            from_spectrum(side, line, result);
            UNROLLED for (int j = 0; j < side - 2; j++) {
                if (j >= columns) continue;
                vec sum = result[j] + bias;
                if (residual.data)
                    sum += load_first(PIXEL(residual, at.image, at.row + i, at.column + j) + channel, left);
                store_first(PIXEL(out, at.image, at.row + i, at.column + j) + channel, clamp(sum, low, high), left);
            }
        }
    }
    for (isize i = 0; i < rows; i++)
        activate(w->activation,
                 (Target){PIXEL(out, at.image, at.row + i, at.column), out.strides[2], columns, out.shape[3]});
}

static void transform_inputs(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const Tiles *t = record;
    for (isize tile = begin; tile < end; tile++)
        t->side == 4 ? transform_input(t, tile, 4) : transform_input(t, tile, 6);
}

static void transform_outputs(Worker *worker, const void *record, isize begin, isize end) {
    const Tiles *t = record;
    for (isize tile = begin; tile < end; tile++)
        t->side == 4 ? transform_output(worker, t, tile, 4) : transform_output(worker, t, tile, 6);
}

/* The products overwrite their inputs, which halves what must stay in cache. */
static void multiply_places(Worker *worker, const void *record, isize begin, isize end) {
    const Tiles *t = record;
    const Winograd *w = t->layer;
    float *x = worker == t->owner ? t->spectra + t->side * t->side * t->slot : irc_scratch(worker, t->slot);
    for (isize place = begin; x && place < end; place++) {
        float *slot = t->spectra + place * t->slot;
        memcpy(x, slot, sizeof(float) * (size_t)(t->count * t->tile_stride));
        Product product =
            plain_product(w->spectra.data + place * w->spectra.strides[0], NULL, w->x.shape[3], w->out.shape[3]);
        multiply_matrices(
            &product,
            (Matrices){
                .x = x, .x_stride = t->tile_stride, .out = slot, .out_stride = t->tile_stride, .count = t->count});
    }
}

static void convolve_tiles(Worker *worker, const void *record, isize begin, isize end) {
    Tiles t = *(const Tiles *)record;
    isize places = t.side * t.side, tiles = t.layer->out.shape[0] * t.down * t.across, per_block = t.count;
    float energies[MAX_TILES];
    t.owner = worker, t.energies = energies, t.spectra = irc_scratch(worker, (places + 1) * t.slot);
    for (isize block = begin; t.spectra && block < end; block++) {
        t.first = block * per_block, t.count = least(per_block, tiles - t.first);
        isize vectors = places * t.count * t.tile_stride / LANES;
        irc_parallel(worker, transform_inputs, &t, t.count, 4 * vectors);
        irc_parallel(worker, multiply_places, &t, places, vectors * t.layer->x.shape[3] / 2);
        irc_parallel(worker, transform_outputs, &t, t.count, 4 * vectors);
    }
}

static void winograd(Worker *worker, const Winograd *w) {
    const isize *shape = w->out.shape, side = w->spectra.shape[0] == 16 ? 4 : 6;
    Tiles t = {
        .layer = w, .side = side, .down = divide_up(shape[1], side - 2), .across = divide_up(shape[2], side - 2)};
    isize tiles = shape[0] * t.down * t.across;
    if (tiles < MIN_TILES) {
        convolve_directly(worker, w, (Corner){0}, shape[0], shape[1], shape[2]);
        return;
    }
    t.count = divide_up(tiles, divide_up(tiles, MAX_TILES));
    t.tile_stride = round_up(most(w->x.shape[3], shape[3]), PANEL);
    t.slot = (t.count * t.tile_stride / PANEL | 1) * PANEL; /* odd, to spread the slots over the cache's sets */
    /* Threads take whole blocks if there are enough, and otherwise share each. */
    isize blocks = divide_up(tiles, t.count);
    irc_parallel(worker, convolve_tiles, &t, blocks, blocks >= 2 * worker->context->threads ? INT32_MAX : 0);
}
