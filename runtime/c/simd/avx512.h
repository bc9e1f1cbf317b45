/* The operations of generic.h in AVX-512. Only the dot products need VNNI. */
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define BYTE_TILE_ROWS 6
#define HAS_BFLOAT16 1
#include "types.h"

INLINE __mmask16 lane_mask(isize count) { return (__mmask16)((1u << count) - 1); }
INLINE vec load_some(const float *from, isize count) { return _mm512_maskz_loadu_ps(lane_mask(count), from); }
INLINE void store_some(float *to, vec x, isize count) { _mm512_mask_storeu_ps(to, lane_mask(count), x); }

INLINE vec load_halves(const uint16_t *from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from)); }

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec times_power_of_two(vec x, vec n) { return _mm512_scalef_ps(x, n); }
INLINE vec at_least(vec x, vec bound) { return _mm512_max_ps(bound, x); }
INLINE vec at_most(vec x, vec bound) { return _mm512_min_ps(bound, x); }
INLINE float sum_of_lanes(vec x) { return _mm512_reduce_add_ps(x); }
INLINE float peak_of_lanes(vec x) { return _mm512_reduce_max_ps(x); }
INLINE bool any_lane(ivec mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask); }

INLINE ivec dot_bytes(ivec a, ivec b, ivec sums) {
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE ivec dot_small_bytes(ivec a, ivec b, ivec sums) { return dot_bytes(a, b, sums); }

/* The rest needs AVX512-BF16. It is in assembly, since compilers differ in the types of its intrinsics. */

/* Each lane holds two bfloat16 in `a` and in `b`, and `sums` gains their products. */
INLINE vec dot_bfloat16(ivec a, ivec b, vec sums) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

/* The nearest bfloat16 to each lane of `first`, and then to each of `second`. */
INLINE ivec round_to_bfloat16(vec first, vec second) {
    ivec rounded;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first), "v"(second));
    return rounded;
}

/* The same, with each lane of `second` right after that of `first`. */
INLINE ivec interleave_bfloat16(vec first, vec second) {
    ivec lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, order = lanes | (lanes + LANES) << 16;
    return (ivec)_mm512_permutexvar_epi16((__m512i)order, (__m512i)round_to_bfloat16(first, second));
}

INLINE void store_rounded(uint16_t *to, vec x) {
    __m256i rounded;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
    _mm256_storeu_si256((__m256i *)to, rounded);
}

/* Rounds `count` floats. Zeros follow them up to a multiple of 32. */
INLINE void store_bfloat16(uint16_t *to, const float *from, isize count) {
    for (; count >= 2 * LANES; count -= 2 * LANES, from += 2 * LANES, to += 2 * LANES)
        store_words(to, round_to_bfloat16(load(from), load(from + LANES)));
    if (count > LANES) store_words(to, round_to_bfloat16(load(from), load_some(from + LANES, count - LANES)));
    else if (count) store_words(to, round_to_bfloat16(load_some(from, count), splat(0)));
}
