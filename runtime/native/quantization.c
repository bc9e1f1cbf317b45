/* Makes 8-bit codes, and multiplies them by packed weights. */
#include "functions.h"
#include "product.h"

typedef uint8_t bytes __attribute__((vector_size(LANES)));
typedef uint8_t byte_pairs __attribute__((vector_size(2 * LANES)));
typedef int16_t short_pairs __attribute__((vector_size(4 * LANES)));

typedef struct {
    const float *x;
    isize count;
    uint8_t *codes;
    float *scale;
    uint8_t *zero_point;
} Quantization;

typedef struct {
    const uint8_t *codes, *zero_point; /* the zero point may be null */
    isize is_signed, rows, columns;
    const float *panels;
    isize outputs;
    float *out; /* holds int32 */
} CodeProduct;

/* `x` rounded to even, plus the zero point, within 0 to 255. NaN gives 0. */
INLINE bytes encode(vec x, float zero_point) {
    vec code = (clamp(x, -512, 512) + ROUNDER) - ROUNDER + zero_point;
    return __builtin_convertvector(__builtin_convertvector(at_most(at_least(splat(0), code), splat(255)), ivec), bytes);
}

EXPORT void quantize_dynamically(const Quantization *record) {
    const Quantization q = *record;
    vec lows = {0}, highs = {0};
    for (isize at = 0; at < q.count; at += LANES) {
        vec x = load_first(q.x + at, q.count - at);
        x = choose(x != x, splat(0), x);
        lows = at_most(lows, x), highs = at_least(highs, x);
    }
    float low = -peak_of_lanes(-lows), high = maximum_of_lanes(highs);
    float scale = (high - low) / 255;
    *q.scale = scale = scale == 0 ? 1 : scale;
    float zero_point = *q.zero_point = encode(splat(-low / scale), 0)[0];
    for (isize at = 0, left = q.count; left > 0; at += LANES, left -= LANES) {
        bytes codes = encode(load_first(q.x + at, left) / scale, zero_point);
        left >= LANES ? memcpy(q.codes + at, &codes, LANES) : memcpy(q.codes + at, &codes, left);
    }
}

/* The codes less their zero point, in rows of an even length. */
static void centre_codes(const CodeProduct c, int16_t *centred) {
    /* Flipping the top bit makes a signed code unsigned, and keeps its distance from the zero point. */
    uint8_t flip = c.is_signed ? 0x80 : 0;
    int16_t zero_point = (c.zero_point ? *c.zero_point : 0) ^ flip;
    for (isize row = 0; row < c.rows; row++) {
        const uint8_t *codes = c.codes + row * c.columns;
        int16_t *out = centred + row * round_up(c.columns, 2);
        isize at = 0;
        for (byte_pairs narrow; at + 2 * LANES <= c.columns; at += 2 * LANES) {
            memcpy(&narrow, codes + at, sizeof narrow);
            short_pairs wide = __builtin_convertvector(narrow ^ flip, short_pairs) - zero_point;
            memcpy(out + at, &wide, sizeof wide);
        }
        for (; at < c.columns; at++) out[at] = (codes[at] ^ flip) - zero_point;
        if (c.columns % 2) out[at] = 0;
    }
}

EXPORT void multiply_codes(const CodeProduct *c) {
    isize depth = divide_up(c->columns, 2);
    float *pairs = scratch(SHARED, c->rows * depth);
    if (!pairs) return;
    centre_codes(*c, (int16_t *)pairs);
    run_convolution(&(Convolution){
        .x = {pairs, .column = depth},
        .weights = {c->panels, depth, .taps = &(isize){0}, .tap_count = 1, .run = depth, .integer = true},
        .result = {1, 1, c->rows, c->outputs, .out = {c->out, .column = c->outputs}}});
}
