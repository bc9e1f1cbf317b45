/* Widens weights that are stored in fewer than 32 bits.

   A panel is made of lines of PANEL words. In float32 a line is a row. In float16 it is two rows, end to end. In the
   other formats each word holds several rows of one column, the first in its lowest bits. */
#pragma once

#include "vectors.h"

typedef struct {
    Format format;
    /* Of bfloat16, optional: laid out alike, the signed 16-bit numbers that complete the bits of each float32. */
    const float *remainders;
    /* Of integers: a row for each `block` rows of the weights, with one element or one for each column.
       The blocks start anew after `period` rows, which are those of a tap. */
    const float *scales, *zeros;
    isize block, period, scale_count;
} Encoding;

/* That of one group, from a kernel's record. */
#define ENCODING(record, group)                                                                            \
    (Encoding) {                                                                                           \
        (record)->format, GROUP_OF((record)->remainders, group), GROUP_OF((record)->scales, group),        \
            GROUP_OF((record)->zeros, group), (record)->block, (record)->period, (record)->scales.shape[2] \
    }
#define GROUP_OF(view, group) ((view).data ? (view).data + (group) * (view).strides[0] : NULL)

/* A model with float32 weights alone has no code for the others. */
INLINE bool is_narrow(Format format) { return IRC_USES_WIDEN && format != FORMAT_FLOAT32; }

/* A line holds 2^this rows. */
INLINE int line_shift(Format format) {
    return !is_narrow(format) ? 0 : format == FORMAT_INT4 ? 3 : format == FORMAT_INT8 ? 2 : 1;
}

INLINE isize panel_words(Format format, isize depth) { return (((depth - 1) >> line_shift(format)) + 1) * PANEL; }

/* A vector from one of the rows in a line, beginning at the column `lane`. Integers are not yet scaled. */
INLINE vec load_row(Format format, const float *line, int row, int lane) {
    if (format == FORMAT_FLOAT32) return load(line + lane);
    if (format == FORMAT_FLOAT16) return load_halves((const uint16_t *)line + row * PANEL + lane);
    uvec words = (uvec)load_words(line + lane);
    if (format == FORMAT_BFLOAT16) return (vec)(row ? words & 0xffff0000 : words << 16);
    int bits = format == FORMAT_INT8 ? 8 : 4;
    return from_int32((vec)((ivec)(words << (32 - bits * (row + 1))) >> (32 - bits)));
}

/* One panel of a matrix. */
typedef struct {
    const Encoding *encoding;
    const float *matrix;
    isize offset, column; /* of the panel */
} Panel;

/* The scales and zero points of one block of a panel. */
typedef struct {
    vec scales[PANEL / LANES], zeros[PANEL / LANES];
} Scaling;

INLINE void widen_row(Panel p, Format format, bool is_split, const Scaling *s, isize line, int row, float *to) {
    isize at = p.offset + line * PANEL;
    UNROLLED for (int lane = 0; lane < PANEL; lane += LANES) {
        vec x = load_row(format, p.matrix + at, row, lane);
        if (is_split) x = (vec)((uvec)x + (uvec)((ivec)load_row(format, p.encoding->remainders + at, row, lane) >> 16));
        store(to + lane, s ? (x - s->zeros[lane / LANES]) * s->scales[lane / LANES] : x);
    }
}

/* Whole lines are unrolled, which makes their shifts constants. */
INLINE void widen_span(Panel p, Format format, bool is_split, const Scaling *s, isize first, isize end, float *to) {
    int shift = line_shift(format), per_line = 1 << shift;
    while (first < end) {
        for (; !(first & (per_line - 1)) && first + per_line <= end; first += per_line)
            UNROLLED for (int row = 0; row < per_line; row++, to += PANEL)
                widen_row(p, format, is_split, s, first >> shift, row, to);
        if (first < end) widen_row(p, format, is_split, s, first >> shift, first & (per_line - 1), to);
        first++, to += PANEL;
    }
}

INLINE void widen_integers(Panel p, Format format, isize first, isize end, float *to) {
    const Encoding e = *p.encoding;
    isize within = first % e.period, block = first / e.period * divide_up(e.period, e.block) + within / e.block;
    for (isize count = e.block - within % e.block; first < end; count = e.block, block++) {
        Scaling s;
        UNROLLED for (int v = 0; v < PANEL / LANES; v++) {
            isize at = block * e.scale_count + p.column + v * LANES;
            s.scales[v] = e.scale_count == 1 ? splat(e.scales[block]) : load(e.scales + at);
            s.zeros[v] = !e.zeros ? splat(0) : e.scale_count == 1 ? splat(e.zeros[block]) : load(e.zeros + at);
        }
        count = least(least(count, e.period - within), end - first);
        widen_span(p, format, false, &s, first, first + count, to);
        first += count, to += count * PANEL, within = within + count == e.period ? 0 : within + count;
    }
}

/* Writes `count` rows of a panel as float32. */
SHARED void widen_rows(Panel p, isize first, isize count, float *to) {
    Format format = p.encoding->format;
    isize end = first + count;
    if (!is_narrow(format)) memcpy(to, p.matrix + p.offset + first * PANEL, sizeof(float) * PANEL * (size_t)count);
    else if (format == FORMAT_FLOAT16) widen_span(p, FORMAT_FLOAT16, false, NULL, first, end, to);
    else if (format == FORMAT_INT8) widen_integers(p, FORMAT_INT8, first, end, to);
    else if (format == FORMAT_INT4) widen_integers(p, FORMAT_INT4, first, end, to);
    else if (p.encoding->remainders) widen_span(p, FORMAT_BFLOAT16, true, NULL, first, end, to);
    else widen_span(p, FORMAT_BFLOAT16, false, NULL, first, end, to);
}

#if HAS_BFLOAT16
/* Writes `count` rows of a panel as bfloat16. */
SHARED void round_panel(Panel p, isize first, isize count, float *to) {
    enum { CHUNK = 32 }; /* rows at a time, so that the floats fit in a small array on the stack */
    _Alignas(IRC_ALIGNMENT) float wide[(CHUNK + 1) * PANEL];
    for (; count > 0; first += CHUNK, count -= CHUNK) {
        isize rows = least(count, CHUNK);
        widen_rows(p, first, rows, wide);
        store(wide + rows * PANEL, splat(0));
        for (isize row = 0; row < rows; row += 2, to += PANEL)
            store_words(to, interleave_bfloat16(load(wide + row * PANEL), load(wide + (row + 1) * PANEL)));
    }
}
#endif
