/* The operations of generic.h in AVX-512. Only the dot products need VNNI. */
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define BYTE_TILE_ROWS 6
#include "types.h"

INLINE __mmask16 lane_mask(isize count) { return (__mmask16)((1u << count) - 1); }
INLINE vec load_some(const float *from, isize count) { return _mm512_maskz_loadu_ps(lane_mask(count), from); }
INLINE void store_some(float *to, vec x, isize count) { _mm512_mask_storeu_ps(to, lane_mask(count), x); }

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
