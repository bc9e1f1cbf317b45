/* What the generated parameter records of the kernels build on. */
#pragma once

#include "context.h"

/* The instruction sets of this build: those of the architecture that config.h asks for. */
#if defined(__x86_64__)
#define IRC_HAS_AVX512 IRC_WANTS_AVX512
#define IRC_HAS_AVX2 IRC_WANTS_AVX2
#elif defined(__aarch64__)
#define IRC_HAS_NEON IRC_WANTS_NEON
#endif
#define IRC_HAS_GENERIC (IRC_WANTS_GENERIC && !IRC_HAS_NEON)

/* Products of bytes get a second set of NEON kernels, unless the compiler's flags promise the dot product. */
#ifdef __ARM_FEATURE_DOTPROD
#define IRC_ASSUMES_DOT_PRODUCT 1
#elif defined(__linux__)
#define IRC_HAS_NEON_DOT (IRC_HAS_NEON && IRC_MULTIPLIES_BYTES)
#endif

#if !(IRC_HAS_AVX512 || IRC_HAS_AVX2 || IRC_HAS_NEON || IRC_HAS_GENERIC)
#error "config.h asks for no instruction set of this architecture"
#endif

extern const Kernels IRC_NAME(avx512), IRC_NAME(avx2), IRC_NAME(neon_dot), IRC_NAME(neon), IRC_NAME(generic);

/* The weights of a product lie in panels of this many columns, whatever the instruction set. */
enum { PANEL = 16 };

/* How those panels hold their weights. kernels/formats.h has the layouts. */
typedef enum { FORMAT_FLOAT32, FORMAT_FLOAT16, FORMAT_BFLOAT16, FORMAT_INT8, FORMAT_INT4 } Format;

/* A `Function` with its attributes. */
typedef struct {
    int function;
    float alpha, beta;
} Activation;

/* Each input and step has a block on the stack. A larger expression is printed as a plain loop. */
enum { FORMULA_RANK = 5, FORMULA_INPUTS = 8, FORMULA_STEPS = 20 };

/* Registers are numbered: first the inputs of the formula, and then the results of its steps. */
typedef struct {
    Activation apply;
    int a, b;
} FormulaStep;

/* The strides count 4-byte elements. */
typedef struct {
    const void *data;
    isize strides[FORMULA_RANK];
} FormulaInput;

/* An elementwise expression on floats. The last step's result goes to `out`; without steps, the first input does. */
typedef struct {
    int rank, input_count, step_count;
    isize shape[FORMULA_RANK];
    float *out;
    isize out_strides[FORMULA_RANK];
    const FormulaInput *inputs;
    const FormulaStep *steps;
} Formula;
