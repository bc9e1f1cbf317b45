/* The operations that each instruction set provides, here in plain C for any processor. */
#define LANES 4
/* A tile of a product is this many rows by this many vectors, and must fit in the registers. */
#define TILE_ROWS 2
#define TILE_VECTORS 4
#define BYTE_TILE_ROWS 2
#include "types.h"

/* These two touch only the first `count` lanes in memory, where `count` is positive. The rest load as zero. */
INLINE vec load_some(const float *from, isize count) {
    vec x = {0};
    memcpy(&x, from, sizeof(float) * (size_t)(count & (LANES - 1)));
    return x;
}

INLINE void store_some(float *to, vec x, isize count) { memcpy(to, &x, sizeof(float) * (size_t)(count & (LANES - 1))); }

/* From the bits of float16. Small ones are converted as integers, since arithmetic on subnormals can be very slow. */
INLINE vec load_halves(const uint16_t *from) {
    uvec bits = {from[0], from[1], from[2], from[3]}, magnitude = bits & 0x7fff, shifted = magnitude << 13;
    vec normal = choose(magnitude < 0x7c00, (vec)(shifted + ((127 - 15) << 23)), (vec)(shifted | 0x7f800000));
    return (vec)((uvec)choose(magnitude < 0x400, from_int32((vec)magnitude) * 0x1p-24f, normal) | bits >> 15 << 31);
}

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE vec times_power_of_two(vec x, vec n) { return scale_in_two_steps(x, n); }

/* A NaN in `x` stays. What one in the bound does differs between sets. */
INLINE vec at_least(vec x, vec bound) { return choose(bound > x, bound, x); }
INLINE vec at_most(vec x, vec bound) { return choose(bound < x, bound, x); }

INLINE float sum_of_lanes(vec x) { return (x[0] + x[1]) + (x[2] + x[3]); }

/* With a NaN among the lanes, this may be any of them. */
INLINE float peak_of_lanes(vec x) {
    float low = x[0] > x[1] ? x[0] : x[1], high = x[2] > x[3] ? x[2] : x[3];
    return low > high ? low : high;
}

INLINE bool any_lane(ivec mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }

/* Each lane holds four uint8 in `a`, four int8 in `b`, and an int32 in `sums` that gains their products. */
INLINE ivec dot_bytes(ivec a, ivec b, ivec sums) {
    uvec sum = (uvec)sums;
    UNROLLED for (int shift = 0; shift < 32; shift += 8)
        sum += (uvec)((ivec)((uvec)a >> shift & 0xff) * ((ivec)((uvec)b << (24 - shift)) >> 24));
    return (ivec)sum;
}

/* The same where no byte of `a` is above 127, which takes AVX2 and NEON fewer instructions. */
INLINE ivec dot_small_bytes(ivec a, ivec b, ivec sums) { return dot_bytes(a, b, sums); }
