/* 3x3 convolution by Winograd's F(2, 3) and F(4, 3), with the matrices of the NumPy twin written out. */
#include "product.h"

enum { LARGEST_SIDE = 6, MOST_TILES = 54 };

typedef struct {
    Image x; /* padded to whole tiles */
    isize inputs, side;
    const float *panels, *bias; /* one packed matrix per place in a tile */
    Result result;
} Winograd;

/* A block of tiles. Each place has a slot in `spectra`, which holds its inputs and later its products. */
typedef struct {
    const Winograd *layer;
    isize down, across, first, count, tile_stride, slot;
    float *spectra;
} Tiles;

typedef struct {
    isize image, row, column;
} Corner;

static Corner corner_of(const Tiles *t, isize tile) {
    isize step = t->layer->side - 2, line = (t->first + tile) / t->across;
    return (Corner){line / t->down, line % t->down * step, (t->first + tile) % t->across * step};
}

INLINE void to_spectrum(int side, const vec *d, vec *s) {
    if (side == 4) {
        s[0] = d[0] - d[2], s[1] = d[1] + d[2], s[2] = d[2] - d[1], s[3] = d[1] - d[3];
        return;
    }
    vec even = d[4] - d[2], odd = d[3] - d[1];
    s[0] = d[0] - d[2] + even + 1.5f * odd, s[5] = d[5] - d[3] - odd + 1.5f * even;
    s[1] = d[4] - d[1] + 0.5f * d[2] + 2.5f * d[3], s[2] = d[4] + d[1] - 2.5f * d[2] + 0.5f * d[3];
    s[3] = even + 2 * odd, s[4] = even - 0.5f * odd;
}

INLINE void from_spectrum(int side, const vec *s, vec *y) {
    vec sum = s[1] + s[2], difference = s[1] - s[2];
    if (side == 4) {
        y[0] = s[0] + sum, y[1] = difference - s[3];
        return;
    }
    y[0] = s[0] + sum + s[3] + s[4], y[1] = difference + 0.5f * s[3] - 2 * s[4];
    y[2] = sum + 0.25f * s[3] + 4 * s[4], y[3] = difference + 0.125f * s[3] - 8 * s[4] + s[5];
}

INLINE void transform_input(const Tiles *t, isize tile, int side) {
    const Image x = t->layer->x;
    Corner at = corner_of(t, tile);
    isize slot = t->slot;
    for (isize channel = 0, left = t->layer->inputs; left > 0; channel += LANES, left -= LANES) {
        vec line[LARGEST_SIDE], result[LARGEST_SIDE], half[LARGEST_SIDE][LARGEST_SIDE];
        for (int i = 0; i < side; i++) {
            const float *from = pixel(&x, at.image, at.row + i, at.column) + channel;
            UNROLLED for (int j = 0; j < side; j++) line[j] = load_first(from + j * x.column, left);
            to_spectrum(side, line, half[i]);
        }
        float *to = t->spectra + tile * t->tile_stride + channel;
        for (int j = 0; j < side; j++) {
            UNROLLED for (int i = 0; i < side; i++) line[i] = half[i][j];
            to_spectrum(side, line, result);
            UNROLLED for (int i = 0; i < side; i++) store(to + (i * side + j) * slot, result[i]);
        }
    }
}

INLINE void transform_output(const Tiles *t, isize tile, int side) {
    const Result y = t->layer->result;
    Corner at = corner_of(t, tile);
    isize slot = t->slot, rows = least(side - 2, y.height - at.row), columns = y.width - at.column;
    for (isize channel = 0, left = y.channels; left > 0; channel += LANES, left -= LANES) {
        vec line[LARGEST_SIDE], result[LARGEST_SIDE], half[LARGEST_SIDE][LARGEST_SIDE];
        const float *from = t->spectra + tile * t->tile_stride + channel;
        for (int j = 0; j < side; j++) {
            UNROLLED for (int i = 0; i < side; i++) line[i] = load_first(from + (i * side + j) * slot, left);
            from_spectrum(side, line, half[j]);
        }
        vec bias = t->layer->bias ? load_first(t->layer->bias + channel, left) : splat(0);
        for (int i = 0; i < rows; i++) {
            UNROLLED for (int j = 0; j < side; j++) line[j] = half[j][i];
            from_spectrum(side, line, result);
            UNROLLED for (int j = 0; j < side - 2; j++) {
                if (j >= columns) continue;
                vec sum = result[j] + bias;
                if (y.residual.data)
                    sum += load_first(pixel(&y.residual, at.image, at.row + i, at.column + j) + channel, left);
                sum = clamp(sum, y.low, y.high);
                store_first(pixel(&y.out, at.image, at.row + i, at.column + j) + channel, sum, left);
            }
        }
    }
}

static void transform_inputs(const void *record, isize begin, isize end) {
    const Tiles *t = record;
    for (isize tile = begin; tile < end; tile++)
        t->layer->side == 4 ? transform_input(t, tile, 4) : transform_input(t, tile, 6);
}

static void transform_outputs(const void *record, isize begin, isize end) {
    const Tiles *t = record;
    for (isize tile = begin; tile < end; tile++)
        t->layer->side == 4 ? transform_output(t, tile, 4) : transform_output(t, tile, 6);
}

/* The products overwrite their inputs, which halves what must stay in cache. */
static void multiply_places(const void *record, isize begin, isize end) {
    const Tiles *t = record;
    isize inputs = t->layer->inputs, outputs = t->layer->result.channels;
    float *x = scratch(OPERANDS, t->slot);
    for (isize place = begin; x && place < end; place++) {
        float *slot = t->spectra + place * t->slot;
        memcpy(x, slot, 4 * t->count * t->tile_stride);
        multiply_matrices((Matrices){
            .x = x, .x_stride = t->tile_stride, .panels = t->layer->panels + place * inputs * round_up(outputs, LANES),
            .out = slot, .out_stride = t->tile_stride, .rows = t->count, .depth = inputs, .columns = outputs});
    }
}

static void convolve_blocks(const void *record, isize begin, isize end) {
    Tiles t = *(const Tiles *)record;
    const Winograd *w = t.layer;
    isize places = w->side * w->side, tiles = w->result.batch * t.down * t.across, most = t.count;
    t.spectra = scratch(SHARED, places * t.slot);
    for (isize block = begin; t.spectra && block < end; block++) {
        t.first = block * most, t.count = least(most, tiles - t.first);
        isize vectors = places * t.count * t.tile_stride / LANES;
        parallel(transform_inputs, &t, t.count, 4 * vectors);
        parallel(multiply_places, &t, places, vectors * w->inputs / 2);
        parallel(transform_outputs, &t, t.count, 4 * vectors);
    }
}

EXPORT void convolve_winograd(const Winograd *w) {
    const Result *y = &w->result;
    Tiles t = {w, divide_up(y->height, w->side - 2), divide_up(y->width, w->side - 2)};
    isize tiles = y->batch * t.down * t.across;
    t.count = divide_up(tiles, divide_up(tiles, MOST_TILES));
    t.tile_stride = round_up(w->inputs > y->channels ? w->inputs : y->channels, LANES);
    t.slot = (t.count * t.tile_stride / LANES | 1) * LANES; /* odd, to spread the slots over the cache's sets */
    /* Threads take whole blocks if there are enough, and otherwise share each. */
    isize blocks = divide_up(tiles, t.count);
    parallel(convolve_blocks, &t, blocks, blocks >= 2 * thread_count() ? INT32_MAX : 0);
}
