/* The operations of generic.h in AVX2 with FMA and F16C. */
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define BYTE_TILE_ROWS 4
#include "types.h"

INLINE vec load_some(const float *from, isize count) { return _mm256_maskload_ps(from, (__m256i)first_lanes(count)); }
INLINE void store_some(float *to, vec x, isize count) { _mm256_maskstore_ps(to, (__m256i)first_lanes(count), x); }

INLINE vec load_halves(const uint16_t *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec times_power_of_two(vec x, vec n) { return scale_in_two_steps(x, n); }
INLINE vec at_least(vec x, vec bound) { return _mm256_max_ps(bound, x); }
INLINE vec at_most(vec x, vec bound) { return _mm256_min_ps(bound, x); }

INLINE float sum_of_lanes(vec x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float peak_of_lanes(vec x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return two[0] > two[1] ? two[0] : two[1];
}

INLINE bool any_lane(ivec mask) { return _mm256_movemask_ps((vec)mask); }

/* The even and the odd bytes apart, as 16-bit numbers: the instruction that takes bytes would saturate. */
INLINE ivec dot_bytes(ivec a, ivec b, ivec sums) {
    __m256i x = (__m256i)a, w = (__m256i)b;
    __m256i even = _mm256_madd_epi16((__m256i)((uvec)x & 0x00ff00ff), _mm256_srai_epi16(_mm256_slli_epi16(w, 8), 8));
    __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(x, 8), _mm256_srai_epi16(w, 8));
    return (ivec)((uvec)sums + (uvec)even + (uvec)odd);
}

INLINE ivec dot_small_bytes(ivec a, ivec b, ivec sums) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    return (ivec)((uvec)sums + (uvec)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}
