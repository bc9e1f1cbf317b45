/* Weights that are unsigned values of 4 or 8 bits, with a scale and a zero point for each block of a column.

   A panel holds PANEL columns, in lines of one 32-bit word per column:
   - The weights. A word has four of 8 bits, or eight of 4: the first four in the low halves of its bytes. So a mask
     gives what a dot product of bytes takes.
   - The scales: float32, or two bfloat16 to a word where that loses nothing.
   - Unless all are the same, the zero points: four bytes to a word. */
#pragma once

typedef struct {
    const uint32_t *panels;
    isize panel_words, columns, depth, block, blocks;
    isize scales_at, zeros_at; /* in words from the start of a panel */
    int bits, scale_shift, zero_point;
} Blocks;

enum { OWN_ZERO_POINTS = -1 };

/* From the fields that the kernels' records share. */
#define BLOCKS_OF(record, column_count, depth_count)                                                                \
    describe_blocks((record)->weights.data, (record)->weights.shape[1], column_count, depth_count, (record)->block, \
                    (int)(record)->bits, (record)->has_short_scales, (int)(record)->zero_point)

INLINE Blocks describe_blocks(const uint32_t *panels, isize lines, isize columns, isize depth, isize block, int bits,
                              bool has_short_scales, int zero_point) {
    isize blocks = divide_up(depth, block), scales_at = blocks * block * bits / 32 * PANEL;
    isize zeros_at = scales_at + divide_up(blocks, has_short_scales ? 2 : 1) * PANEL;
    return (Blocks){panels,   lines * PANEL, columns,          depth,     block, blocks, scales_at,
                    zeros_at, bits,          has_short_scales, zero_point};
}

/* A column's word in the first line. The functions below read those of LANES columns from there. */
INLINE const uint32_t *column_start(const Blocks *w, isize column) {
    return w->panels + column / PANEL * w->panel_words + column % PANEL;
}

INLINE vec load_scales(const Blocks *w, const uint32_t *start, isize block) {
    uvec words = (uvec)load_words(start + w->scales_at + (block >> w->scale_shift) * PANEL);
    if (w->scale_shift) words = block & 1 ? words & 0xffff0000 : words << 16;
    return (vec)words;
}

INLINE vec load_zero_points(const Blocks *w, const uint32_t *start, isize block) {
    if (w->zero_point != OWN_ZERO_POINTS) return splat((float)w->zero_point);
    uvec words = (uvec)load_words(start + w->zeros_at + (block >> 2) * PANEL);
    return from_int32((vec)(words >> (int)(block & 3) * 8 & 0xff));
}

/* The value at `place` in each word, less its zero point. It is set among the bits of a float whose last place, or
   fifth from last, is worth 1: that takes fewer instructions than a conversion. */
INLINE vec centred_qvalue(uvec words, int place, int bits, vec zero_points) {
    uvec bytes = words >> place % 4 * 8;
    float base = place < 4 ? 0x1p23f : 0x1p19f;
    uvec qvalue = bytes & (bits == 8 ? 0xffu : place < 4 ? 0x0fu : 0xf0u);
    return (vec)(qvalue | (uvec)splat(base)) - (zero_points + base);
}
