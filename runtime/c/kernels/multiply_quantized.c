/* Products of two quantised tensors, as in attention. The right one is packed like weights, a matrix at a time. */
#include "convolve_quantized.c"

/* Flipping the top bit of a uint8 gives the int8 that is 128 less. */
#define SIGN_BITS 0x80808080u

/* Rows `4 word` to `4 word + 3` of a strip of columns. Rows and columns past the end hold anything. */
INLINE void gather_words(const MultiplyQuantized *m, const uint8_t *strip, isize word, isize columns, ivec *words) {
    isize down = m->b.strides[2], across = m->b.strides[3], rows = least(4, m->b.shape[2] - 4 * word);
    const uint8_t *from = strip + 4 * word * down;
    if (across == 1) {
        ivec lines[4];
        UNROLLED for (int r = 0; r < 4; r++) lines[r] = load_bytes(from + least(r, rows - 1) * down, columns);
        interleave_bytes(lines, words);
        return;
    }
    uint8_t *to = memset(words, 0, 4 * sizeof *words);
    for (isize column = 0; column < columns; column++, to += 4) {
        if (down == 1 && rows == 4) memcpy(to, from + column * across, 4);
        else
            for (isize r = 0; r < rows; r++) to[r] = from[column * across + r * down];
    }
}

/* `panels` and `centred_sums` have room for whole strips. */
static void pack_qvalues(const MultiplyQuantized *m, const uint8_t *b, int32_t *panels, int32_t *centred_sums) {
    isize depth = m->b.shape[2], columns = m->b.shape[3], word_count = divide_up(depth, 4);
    for (isize first = 0; first < columns; first += STRIP_CHANNELS) {
        ivec sums[4], ones = 0x01010101 + (ivec){0};
        UNROLLED for (int v = 0; v < 4; v++) sums[v] = (ivec){0} - (int32_t)(depth * (m->b_zero - 128));
        for (isize word = 0; word < word_count; word++) {
            ivec words[4];
            gather_words(m, b + first * m->b.strides[3], word, least(STRIP_CHANNELS, columns - first), words);
            uint32_t present = UINT32_MAX >> 8 * most(4 * word + 4 - depth, 0);
            UNROLLED for (int v = 0; v < 4; v++) {
                isize column = first + v * LANES;
                ivec weights = (ivec)(((uvec)words[v] ^ SIGN_BITS) & present);
                store_words(panels + (column / PANEL * word_count + word) * PANEL + column % PANEL, weights);
                sums[v] = dot_small_bytes(ones, weights, sums[v]);
            }
        }
        UNROLLED for (int v = 0; v < 4; v++) store_words(centred_sums + first + v * LANES, sums[v]);
    }
}

static void fill_with_zero(const MultiplyQuantized *m, uint8_t *out) {
    int qvalue = (int)least(most(m->zero, m->low), m->high);
    for (isize row = 0; row < m->out.shape[2]; row++)
        memset(out + row * m->out.strides[2], qvalue, (size_t)m->out.shape[3]);
}

static void multiply_quantized_matrices(Worker *worker, const void *record, isize begin, isize end) {
    const MultiplyQuantized *m = record;
    isize rows = m->out.shape[2], columns = m->out.shape[3], room = round_up(columns, STRIP_CHANNELS);
    isize depth = m->b.shape[2], words = divide_up(depth, 4);
    float *multipliers = irc_scratch(worker, (words + 3) * room);
    if (!multipliers) return;
    int32_t *zeros = (int32_t *)multipliers + room, *centred_sums = zeros + room, *panels = centred_sums + room;
    for (isize at = 0; at < columns; at++) multipliers[at] = m->multiplier, zeros[at] = (int32_t)m->b_zero - 128;
    for (isize item = begin; item < end; item++) {
        isize outer = item / m->out.shape[1], inner = item % m->out.shape[1];
        pack_qvalues(m, PIXEL(m->b, outer, inner, 0), panels, centred_sums);
        ConvolveQuantized layer = {
            .x = {PIXEL(m->a, outer, inner, 0), {1, 1, rows, depth}, {0, 0, m->a.strides[2], 1}},
            .weights = {panels, {1, room / PANEL, words, PANEL}, {0, words * PANEL, PANEL, 1}},
            .centred_sums.data = centred_sums,
            .weight_zeros.data = m->b_zero == 128 ? NULL : zeros,
            .multipliers.data = multipliers,
            .out = {PIXEL(m->out, outer, inner, 0), {1, 1, rows, columns}, {0, 0, m->out.strides[2], 1}},
            .window_down = 1,
            .window_across = 1,
            .stride_across = 1,
            .x_zero = m->a_zero,
            .zero = m->zero,
            .low = m->low,
            .high = m->high,
        };
        if (depth) convolve_quantized(worker, &layer);
        else fill_with_zero(m, layer.out.data);
    }
}

/* A lone matrix is shared out by the layer instead. */
static void multiply_quantized(Worker *worker, const MultiplyQuantized *m) {
    const isize *shape = m->out.shape;
    if (!shape[2] || !shape[3]) return;
    isize cost = count_pixels(shape) * divide_up(shape[3], 2 * LANES) * (m->b.shape[2] / 4 + 8);
    irc_parallel(worker, multiply_quantized_matrices, m, shape[0] * shape[1], cost);
}
