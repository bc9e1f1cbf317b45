/* Elementwise loops. A model's own formulas are generated into loops.c, each with a DEFINE_LOOP. */
#pragma once

#include "functions.h"
#include "steps.h"

enum { LOOP_RANK = 6, MOST_OPERANDS = 8 };

typedef struct {
    float *data;
    isize strides[LOOP_RANK]; /* 0 where it is broadcast */
} Operand;

typedef struct {
    isize sizes[LOOP_RANK], count;
    Operand arrays[]; /* the result, whose last stride is 1, and then `count` operands */
} Loop;

/* Covers a part of the last two axes, given where it starts in each array. */
typedef void Sweep(const Loop *loop, float *const *starts, isize rows, isize columns);

void run_loop(const Loop *loop, Sweep *sweep);
vec gather_lanes(const float *from, isize stride, isize count);

INLINE void sweep_formula(const Loop *loop, float *const *starts, isize rows, isize columns, int count,
                          vec formula(const vec *)) {
    isize strides[MOST_OPERANDS];
    UNROLLED for (int i = 0; i < count; i++) strides[i] = loop->arrays[i + 1].strides[LOOP_RANK - 1];
    for (isize row = 0; row < rows; row++) {
        float *out = starts[0] + row * loop->arrays[0].strides[LOOP_RANK - 2];
        const float *from[MOST_OPERANDS];
        UNROLLED for (int i = 0; i < count; i++)
            from[i] = starts[i + 1] + row * loop->arrays[i + 1].strides[LOOP_RANK - 2];
        for (isize at = 0; at < columns; at += LANES) {
            vec x[MOST_OPERANDS];
            UNROLLED for (int i = 0; i < count; i++) {
                if (__builtin_expect(strides[i] == 1, 1)) x[i] = load_first(from[i] + at, columns - at);
                else if (__builtin_expect(!strides[i], 1)) x[i] = splat_bits(from[i]);
                else x[i] = gather_lanes(from[i] + at * strides[i], strides[i], columns - at);
            }
            store_first(out + at, formula(x), columns - at);
        }
    }
}

/* `expression` computes a vector from the operands `x[0]` to `x[count - 1]`. */
#define DEFINE_LOOP(name, count, expression)                                                        \
    INLINE vec name##_formula(const vec *x) { return expression; }                                  \
    static void name##_sweep(const Loop *loop, float *const *starts, isize rows, isize columns) {   \
        sweep_formula(loop, starts, rows, columns, count, name##_formula);                          \
    }                                                                                               \
    EXPORT void name(const Loop *loop) { run_loop(loop, name##_sweep); }
