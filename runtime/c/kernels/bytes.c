/* Makes 8-bit codes, and multiplies them exactly by packed 8-bit weights. */
#include "convolve.c"

typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

/* `x` rounded to even, plus the zero point, within 0 to 255. NaN gives 0. */
INLINE lane_bytes encode(vec x, float zero_point) {
    vec code = clamp((clamp(x, -512, 512) + ROUNDER) - ROUNDER + zero_point, 0, 255);
    return __builtin_convertvector(__builtin_convertvector(choose(x == x, code, splat(0)), ivec), lane_bytes);
}

static void quantize_dynamically(Worker *worker, const QuantizeDynamically *record) {
    (void)worker;
    const float *x = record->x.data;
    uint8_t *codes = record->codes.data;
    isize count = record->x.shape[0];
    vec lows = {0}, highs = {0};
    for (isize at = 0; at < count; at += LANES) {
        vec value = load_first(x + at, count - at);
        lows = choose(value < lows, value, lows), highs = choose(value > highs, value, highs);
    }
    float low = -peak_of_lanes(-lows), scale = (peak_of_lanes(highs) - low) / 255;
    *record->scale.data = scale = scale == 0 ? 1 : scale;
    float zero_point = *record->zero_point.data = encode(splat(-low / scale), 0)[0];
    for (isize at = 0, left = count; left > 0; at += LANES, left -= LANES) {
        lane_bytes some = encode(load_first(x + at, left) / scale, zero_point);
        if (left >= LANES) memcpy(codes + at, &some, LANES);
        else memcpy(codes + at, &some, (size_t)left);
    }
}

static void sweep_bytes(const Pass *p, int vectors) { sweep_tiles(p, vectors, OF_BYTES); }

/* With codes a and b, and zero points y and z: sum (a - y)(b - z) = sum ab - y sum (b - z) - z sum a. */
static void multiply_bytes(Worker *worker, const MultiplyBytes *m) {
    isize rows = m->x.shape[0], depth = m->x.shape[1], columns = m->out.shape[1], words = m->weights.shape[2];
    float *bias = irc_scratch(worker, columns + rows * words);
    if (!bias) return;
    for (isize column = 0; column < columns; column++) {
        uint32_t term = 0u - (uint32_t)m->centred_sums.data[column] * *m->zero_point.data;
        memcpy(bias + column, &term, sizeof term);
    }
    const void *x = m->x.data;
    if (depth % 4 || (uintptr_t)x % sizeof(float)) {
        x = memset(bias + columns, 0, sizeof(float) * (size_t)(rows * words));
        for (isize row = 0; row < rows; row++)
            memcpy(bias + columns + row * words, m->x.data + row * depth, (size_t)depth);
    }
    convolve_by(worker,
                &(Convolve){.x = {x, {1, 1, rows, words}, {0, 0, words, 1}},
                            .weights = {(const float *)m->weights.data, {1, m->weights.shape[1], words, PANEL}, {0}},
                            .bias = {bias, {columns}, {1}},
                            .out = {(float *)m->out.data, {1, 1, rows, columns}, {0, 0, columns, 1}},
                            .window_down = 1,
                            .window_across = 1,
                            .stride_across = 1},
                sweep_bytes);
    for (isize row = 0; m->weight_zeros.data && row < rows; row++) {
        uint32_t sum = 0, *out = (uint32_t *)m->out.data + row * columns;
        for (isize at = 0; at < depth; at++) sum += m->x.data[row * depth + at];
        for (isize column = 0; column < columns; column++) out[column] -= sum * (uint32_t)m->weight_zeros.data[column];
    }
}
