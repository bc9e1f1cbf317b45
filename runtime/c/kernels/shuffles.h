/* Moves elements between the lanes of vectors. */
#pragma once

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

#if LANES == 4
#define EACH_PAIR(pair, from) pair(from), pair(from + 1)
#elif LANES == 8
#define EACH_PAIR(pair, from) pair(from), pair(from + 1), pair(from + 2), pair(from + 3)
#else
#define EACH_PAIR(pair, from)                                                                                   \
    pair(from), pair(from + 1), pair(from + 2), pair(from + 3), pair(from + 4), pair(from + 5), pair(from + 6), \
        pair(from + 7)
#endif
#define FROM_BOTH(lane) (lane), (lane) + LANES
#define SWAPPED(pair) 2 * (pair) + 1, 2 * (pair)

/* The first or the second halves of two vectors, lane by lane in turns. */
INLINE vec zip_low(vec a, vec b) { return SHUFFLE(a, b, EACH_PAIR(FROM_BOTH, 0)); }
INLINE vec zip_high(vec a, vec b) { return SHUFFLE(a, b, EACH_PAIR(FROM_BOTH, LANES / 2)); }

INLINE vec swap_neighbours(vec x) { return SHUFFLE(x, x, EACH_PAIR(SWAPPED, 0)); }

/* Transposes a square of LANES vectors. */
INLINE void transpose_vectors(vec *rows) {
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec zipped[LANES];
        UNROLLED for (int row = 0; row < LANES / 2; row++) {
            zipped[2 * row] = zip_low(rows[row], rows[row + LANES / 2]);
            zipped[2 * row + 1] = zip_high(rows[row], rows[row + LANES / 2]);
        }
        UNROLLED for (int row = 0; row < LANES; row++) rows[row] = zipped[row];
    }
}

/* The sum of each of LANES vectors, in the lane of its number. This overwrites them. */
INLINE vec sums_of_vectors(vec *rows) {
    UNROLLED for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        int half = LANES >> round;
        UNROLLED for (int row = 0; row < half; row++)
            rows[row] = zip_low(rows[row], rows[row + half]) + zip_high(rows[row], rows[row + half]);
    }
    return rows[0];
}
