#include "npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY", NOT_NPY[] = "it is not a .npy file of numbers";

/* The header of an array of numbers takes a few hundred bytes at most. */
enum { MAGIC_BYTES = sizeof MAGIC - 1, MAX_HEADER = 4096 };

/* What follows a key of the header, which is a Python dictionary. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), " :") : "";
}

static const char *parse_header(const char *header, NpyArray *array, bool *is_column_major) {
    char order, close;
    if (sscanf(value_of(header, "'descr'"), "'%c%c%2d%c", &order, &array->kind, &array->item_size, &close) != 4)
        return NOT_NPY;
    if (close != '\'' || array->item_size < 1 || !strchr("biuf", array->kind)) return NOT_NPY;
    if (order == '>') return "its numbers are big-endian";
    *is_column_major = !strncmp(value_of(header, "'fortran_order'"), "True", 4);
    const char *at = value_of(header, "'shape'");
    if (*at++ != '(') return NOT_NPY;
    for (array->rank = 0; *(at += strspn(at, " ,L")) != ')';) {
        char *end;
        if (array->rank == NPY_MAX_RANK) return "it has too many axes";
        array->shape[array->rank++] = strtoll(at, &end, 10);
        if (end == at) return NOT_NPY;
        at = end;
    }
    return element_count(array->rank, array->shape) < 0 ? "its shape is negative or too large" : NULL;
}

static void to_row_major(const NpyArray *array, const char *from, isize count) {
    for (isize item = 0; item < count; item++) {
        isize place = 0, rest = item;
        for (int axis = 0; axis < array->rank; rest /= array->shape[axis++])
            place = place * array->shape[axis] + rest % array->shape[axis];
        memcpy((char *)array->data + place * array->item_size, from + item * array->item_size,
               (size_t)array->item_size);
    }
}

static const char *read_array(FILE *file, NpyArray *array) {
    unsigned char start[MAGIC_BYTES + 6] = {0};
    if (fread(start, MAGIC_BYTES + 2, 1, file) != 1 || memcmp(start, MAGIC, MAGIC_BYTES)) return NOT_NPY;
    unsigned char *length = start + MAGIC_BYTES + 2;
    if (fread(length, start[MAGIC_BYTES] == 1 ? 2 : 4, 1, file) != 1) return NOT_NPY;
    char header[MAX_HEADER] = {0};
    size_t header_bytes = length[0] | (size_t)length[1] << 8;
    if (length[2] || length[3] || header_bytes >= MAX_HEADER || fread(header, header_bytes, 1, file) != 1)
        return NOT_NPY;
    bool is_column_major;
    const char *fault = parse_header(header, array, &is_column_major);
    if (fault) return fault;

    isize count = element_count(array->rank, array->shape);
    if (count > PTRDIFF_MAX / array->item_size) return strerror(ENOMEM);
    size_t bytes = (size_t)(count * array->item_size);
    char *stored = array->data = malloc(bytes + 1);
    if (!stored) return strerror(ENOMEM);
    if (fread(stored, 1, bytes, file) != bytes) return "it is cut short";
    if (!is_column_major) return NULL;
    if ((array->data = malloc(bytes + 1))) to_row_major(array, stored, count);
    free(stored);
    return array->data ? NULL : strerror(ENOMEM);
}

const char *npy_read(const char *path, NpyArray *array) {
    array->data = NULL;
    FILE *file = fopen(path, "rb");
    if (!file) return strerror(errno);
    const char *fault = read_array(file, array);
    fclose(file);
    return fault;
}

const char *npy_write(const char *path, const NpyArray *array) {
    char header[MAX_HEADER];
    int length = snprintf(header, sizeof header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                          array->item_size == 1 ? '|' : '<', array->kind, array->item_size);
    for (int axis = 0; axis < array->rank; axis++)
        length += snprintf(header + length, 32, "%" PRId64 ", ", array->shape[axis]);
    /* Spaces make the data start on a multiple of 64. */
    int padding = (64 - (MAGIC_BYTES + 4 + length + 3) % 64) % 64;
    length += snprintf(header + length, 80, ")}%*s\n", padding, "");

    FILE *file = fopen(path, "wb");
    if (!file) return strerror(errno);
    fprintf(file, "%s%c%c%c%c%s", MAGIC, 1, 0, length & 0xff, length >> 8, header);
    size_t count = (size_t)element_count(array->rank, array->shape);
    if (count) fwrite(array->data, (size_t)array->item_size, count, file);
    bool failed = ferror(file);
    return fclose(file) || failed ? strerror(errno) : NULL;
}
