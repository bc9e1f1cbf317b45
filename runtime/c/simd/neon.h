/* The operations of generic.h in the NEON of 64-bit ARM. */
#define LANES 4
#define TILE_ROWS 5
#define TILE_VECTORS 4
#define BYTE_TILE_ROWS 4
#include "types.h"

INLINE vec load_some(const float *from, isize count) {
    float32x4_t x = vld1q_lane_f32(from, vdupq_n_f32(0), 0);
    if (count > 1) x = vld1q_lane_f32(from + 1, x, 1);
    if (count > 2) x = vld1q_lane_f32(from + 2, x, 2);
    return (vec)x;
}

INLINE void store_some(float *to, vec x, isize count) {
    vst1q_lane_f32(to, (float32x4_t)x, 0);
    if (count > 1) vst1q_lane_f32(to + 1, (float32x4_t)x, 1);
    if (count > 2) vst1q_lane_f32(to + 2, (float32x4_t)x, 2);
}

INLINE vec load_halves(const uint16_t *from) { return (vec)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }

INLINE vec multiply_add(vec a, vec b, vec c) { return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b); }
INLINE vec square_root(vec x) { return (vec)vsqrtq_f32((float32x4_t)x); }
INLINE vec times_power_of_two(vec x, vec n) { return scale_in_two_steps(x, n); }
INLINE vec at_least(vec x, vec bound) { return (vec)vmaxq_f32((float32x4_t)x, (float32x4_t)bound); }
INLINE vec at_most(vec x, vec bound) { return (vec)vminq_f32((float32x4_t)x, (float32x4_t)bound); }
INLINE float sum_of_lanes(vec x) { return vaddvq_f32((float32x4_t)x); }
INLINE float peak_of_lanes(vec x) { return vmaxvq_f32((float32x4_t)x); }
INLINE bool any_lane(ivec mask) { return vmaxvq_u32((uint32x4_t)mask); }

#if HAS_DOT_PRODUCT
/* In assembly, since older versions of clang hide the intrinsic unless a flag asks for it. */
INLINE ivec dot_signed_bytes(ivec a, ivec b, ivec sums) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

/* The instruction takes no mixed signs, so a b = (a - 128) b - (-128) b. */
INLINE ivec dot_bytes(ivec a, ivec b, ivec sums) {
    ivec signs = (ivec)vdupq_n_s8(-128);
    return dot_signed_bytes(a ^ signs, b, (ivec)((uvec)sums - (uvec)dot_signed_bytes(signs, b, (ivec){0})));
}
#else
/* The product of two bytes fits in 16 bits, and neighbours then add up in 32. */
INLINE ivec dot_signed_bytes(ivec a, ivec b, ivec sums) {
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    int16x8_t high = vmull_high_s8((int8x16_t)a, (int8x16_t)b);
    return (ivec)((uvec)sums + (uvec)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
}

INLINE ivec dot_bytes(ivec a, ivec b, ivec sums) {
    int16x8_t x_even = (int16x8_t)((uvec)a & 0x00ff00ff), x_odd = (int16x8_t)vshrq_n_u16((uint16x8_t)a, 8);
    int16x8_t w_even = vshrq_n_s16(vshlq_n_s16((int16x8_t)b, 8), 8), w_odd = vshrq_n_s16((int16x8_t)b, 8);
    return (ivec)vpadalq_s16(vpadalq_s16((int32x4_t)sums, vmulq_s16(x_even, w_even)), vmulq_s16(x_odd, w_odd));
}
#endif

INLINE ivec dot_small_bytes(ivec a, ivec b, ivec sums) { return dot_signed_bytes(a, b, sums); }
