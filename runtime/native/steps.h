/* What every kernel shares. A kernel takes one record of 8-byte fields, which its Python wrapper checks and packs. */
#pragma once

#include "vector.h"

#define EXPORT __attribute__((visibility("default")))

/* A channels-last image. Its channels are adjacent; the other strides count floats. */
typedef struct {
    float *data;
    isize image, row, column;
} Image;

/* Where a layer's sums go: `out = clamp(sums + residual, low, high)`. The residual's data may be null. */
typedef struct {
    isize batch, height, width, channels;
    Image out, residual;
    double low, high;
} Result;

INLINE float *pixel(const Image *x, isize image, isize row, isize column) {
    return x->data + image * x->image + row * x->row + column * x->column;
}

typedef void Work(const void *record, isize begin, isize end);
enum { CYCLES_PER_PIECE = 8000 }; /* the least that is worth handing to another thread */

/* Calls `work` on ranges that cover `count` items. Threads share them if `cost`, in cycles, repays that. */
void parallel(Work *work, const void *record, isize count, isize cost);
isize thread_count(void);
void set_thread_count(isize count);

/* Memory that is this thread's until it asks for the same lane again. If null, the run will report that. */
typedef enum { PARTIAL_SUMS, OPERANDS, SHARED, SCRATCH_LANES } Lane;
float *scratch(Lane lane, isize floats);
