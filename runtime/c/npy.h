/* NumPy's .npy files, for the program `run`. */
#pragma once

#include "context.h"

enum { NPY_MAX_RANK = 32 };

typedef struct {
    char kind;
    int item_size, rank;
    isize shape[NPY_MAX_RANK];
    void *data; /* row-major */
} NpyArray;

/* Both give null, or what went wrong. The caller frees the data that was read. */
const char *npy_read(const char *path, NpyArray *array);
const char *npy_write(const char *path, const NpyArray *array);
