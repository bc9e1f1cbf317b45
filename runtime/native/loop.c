/* Walks the outer axes of an elementwise loop. */
#include "loop.h"

/* Long rows are cut into stretches, so that threads can share them. */
enum { STRETCH = 4096, COPIED_ROWS = 16 };

typedef struct {
    const Loop *loop;
    Sweep *sweep;
    isize stretches;
} Walk;

vec gather_lanes(const float *from, isize stride, isize count) {
    vec x = {0};
    for (isize lane = 0; lane < least(count, LANES); lane++) memcpy((float *)&x + lane, from + lane * stride, 4);
    return x;
}

static void walk_stretches(const void *record, isize begin, isize end) {
    const Walk *walk = record;
    const Loop *loop = walk->loop;
    isize height = loop->sizes[LOOP_RANK - 2], width = loop->sizes[LOOP_RANK - 1];
    while (begin < end) {
        isize position[LOOP_RANK] = {0}, rest = begin / walk->stretches;
        position[LOOP_RANK - 1] = begin % walk->stretches * STRETCH;
        for (int axis = LOOP_RANK - 2; rest; axis--)
            position[axis] = rest % loop->sizes[axis], rest /= loop->sizes[axis];
        float *starts[MOST_OPERANDS + 1];
        for (isize i = 0; i <= loop->count; i++) {
            starts[i] = loop->arrays[i].data;
            for (int axis = 0; axis < LOOP_RANK; axis++) starts[i] += position[axis] * loop->arrays[i].strides[axis];
        }
        isize rows = walk->stretches > 1 ? 1 : least(end - begin, height - position[LOOP_RANK - 2]);
        walk->sweep(loop, starts, rows, least(STRETCH, width - position[LOOP_RANK - 1]));
        begin += rows;
    }
}

void run_loop(const Loop *loop, Sweep *sweep) {
    isize rows = 1, width = loop->sizes[LOOP_RANK - 1];
    for (int axis = 0; axis < LOOP_RANK - 1; axis++) rows *= loop->sizes[axis];
    Walk walk = {loop, sweep, divide_up(width, STRETCH)};
    parallel(walk_stretches, &walk, rows * walk.stretches, rows * divide_up(width, LANES) * 8);
}

INLINE vec unchanged(const vec *x) { return x[0]; }

/* A transposing copy is faster without vectors. */
static void copy_sweep(const Loop *loop, float *const *starts, isize rows, isize columns) {
    isize out_row = loop->arrays[0].strides[LOOP_RANK - 2];
    isize x_row = loop->arrays[1].strides[LOOP_RANK - 2], x_column = loop->arrays[1].strides[LOOP_RANK - 1];
    if (x_column == 0 || x_column == 1) {
        sweep_formula(loop, starts, rows, columns, 1, unchanged);
        return;
    }
    float *out = starts[0];
    const float *x = starts[1];
    for (isize first = 0; first < rows; first += COPIED_ROWS)
        for (isize column = 0, end = least(rows, first + COPIED_ROWS); column < columns; column++)
            for (isize row = first; row < end; row++) out[row * out_row + column] = x[row * x_row + column * x_column];
}

EXPORT void copy_loop(const Loop *loop) { run_loop(loop, copy_sweep); }
