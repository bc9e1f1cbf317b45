/* Applies one elementwise function to a block of rows. Formulas and the activations of layers are built on this. */
#pragma once

#include "functions.h"

/* `step` leads from one vector of a row to the next. At 0, each row is a single whole vector that repeats. */
typedef struct {
    const float *data;
    isize row_stride, step;
} Source;

typedef struct {
    float *data;
    isize row_stride, rows, columns;
} Target;

#define SWEEP(expression)                                                                           \
    for (isize row = 0; row < out.rows; row++) {                                                    \
        const float *from_a = first.data + row * first.row_stride;                                  \
        const float *from_b = second.data + row * second.row_stride;                                \
        float *to = out.data + row * out.row_stride;                                                \
        for (isize left = out.columns; left > 0; left -= LANES) {                                   \
            __attribute__((unused)) vec a = load_first(from_a, left), b = load_first(from_b, left); \
            store_first(to, expression, left);                                                      \
            to += LANES, from_a += first.step, from_b += second.step;                               \
        }                                                                                           \
    }

/* A function that the model does not use costs no code. */
#define CASE(NAME, expression)                 \
    case NAME:                                 \
        if (IRC_USES_##NAME) SWEEP(expression) \
        break

/* The target may be a source. A function of one operand ignores `second`. */
SHARED void apply_function(Activation f, Target out, Source first, Source second) {
    float alpha = f.alpha, beta = f.beta;
    switch (f.function) {
    CASE(F_ADD, a + b);
    CASE(F_SUB, a - b);
    CASE(F_MUL, a * b);
    CASE(F_DIV, a / b);
    CASE(F_MIN, minimum(a, b));
    CASE(F_MAX, maximum(a, b));
    CASE(F_PRELU, prelu(a, b));
    CASE(F_SQUARE, square(a));
    CASE(F_NEG, -a);
    CASE(F_ABS, absolute(a));
    CASE(F_RECIPROCAL, 1 / a);
    CASE(F_SQRT, square_root(a));
    CASE(F_RSQRT, 1 / square_root(a));
    CASE(F_EXP, exponential(a));
    CASE(F_TANH, hyperbolic_tangent(a));
    CASE(F_ERF, error_function(a));
    CASE(F_CLIP, clamp(a, alpha, beta));
    CASE(F_LEAKY_RELU, prelu(a, splat(alpha)));
    CASE(F_ELU, elu(a, alpha));
    CASE(F_SIGMOID, sigmoid(a));
    CASE(F_HARD_SIGMOID, hard_sigmoid(a, alpha, beta));
    CASE(F_SILU, silu(a));
    CASE(F_HARD_SWISH, hard_swish(a));
    CASE(F_SOFTPLUS, softplus(a));
    CASE(F_GELU, gelu(a));
    CASE(F_GELU_TANH, approximate_gelu(a));
    CASE(F_FROM_INT32, from_int32(a));
    default: break;
    }
}

/* A layer clamps its sums while they are in registers, and applies any other activation while they are in cache. */
INLINE float low_bound(Activation f) { return f.function == F_CLIP ? f.alpha : -INFINITY; }
INLINE float high_bound(Activation f) { return f.function == F_CLIP ? f.beta : INFINITY; }
INLINE bool needs_pass(Activation f) { return f.function != F_NONE && f.function != F_CLIP; }

INLINE void activate(Activation f, Target block) {
    if (!needs_pass(f)) return;
    if (block.row_stride == block.columns) block.columns *= block.rows, block.rows = 1;
    Source same = {block.data, block.row_stride, LANES};
    apply_function(f, block, same, same);
}
