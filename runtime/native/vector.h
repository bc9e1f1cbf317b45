/* Vectors of floats, as wide as the target's. Each helper has a portable form beside the x86 ones. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define X86(operation) _mm512_##operation
typedef __m512i x86_integers;
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define X86(operation) _mm256_##operation
typedef __m256i x86_integers;
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef int64_t isize;
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE isize least(isize a, isize b) { return a < b ? a : b; }
INLINE isize divide_up(isize a, isize b) { return (a + b - 1) / b; }
INLINE isize round_up(isize a, isize b) { return divide_up(a, b) * b; }

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec x) { *(unaligned_vec *)to = x; }
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* The same 32 bits in each lane, whether or not they are a float's. */
INLINE vec splat_bits(const void *from) {
    int32_t bits;
    memcpy(&bits, from, 4);
    return (vec)(bits + (ivec){0});
}

INLINE ivec first_lanes(isize count) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < (int32_t)least(count, LANES);
}

/* These two touch only the first `count` lanes in memory, where `count` is positive. The rest load as zero. */
INLINE vec load_first(const float *from, isize count) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    vec x = {0};
    memcpy(&x, from, 4 * count);
    return x;
#endif
}

INLINE void store_first(float *to, vec x, isize count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, x);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, (1u << count) - 1, x);
#elif LANES == 8
    _mm256_maskstore_ps(to, (__m256i)first_lanes(count), x);
#else
    memcpy(to, &x, 4 * count);
#endif
}

/* `at_least` and `at_most` keep a NaN in `x`, and ignore one in the bound. */
#ifdef X86
INLINE vec multiply_add(vec a, vec b, vec c) { return X86(fmadd_ps)(a, b, c); }
INLINE vec at_least(vec x, vec bound) { return X86(max_ps)(bound, x); }
INLINE vec at_most(vec x, vec bound) { return X86(min_ps)(bound, x); }
INLINE vec square_root(vec x) { return X86(sqrt_ps)(x); }
#else
INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec x, vec bound) { return choose(bound > x, bound, x); }
INLINE vec at_most(vec x, vec bound) { return choose(bound < x, bound, x); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
#endif

/* Each lane of `a` and `b` holds two int16, and each lane of `c` an int32 that gains both products. */
INLINE vec multiply_add_pairs(vec a, vec b, vec c) {
#if defined(__AVX512VNNI__)
    return (vec)_mm512_dpwssd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
#elif defined(X86)
    return (vec)((uvec)c + (uvec)X86(madd_epi16)((x86_integers)a, (x86_integers)b));
#else
    ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (vec)((uvec)c + (uvec)(low + ((ivec)a >> 16) * ((ivec)b >> 16)));
#endif
}

INLINE vec maximum(vec a, vec b) { return choose(b != b, b, at_least(a, b)); }
INLINE vec minimum(vec a, vec b) { return choose(b != b, b, at_most(a, b)); }
INLINE vec clamp(vec x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }
INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec from_int32(vec bits) { return __builtin_convertvector((ivec)bits, vec); }

INLINE float sum_of_lanes(vec x) {
#if LANES == 16
    return _mm512_reduce_add_ps(x);
#else
    float sum = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane += 2) sum += x[lane] + x[lane + 1];
    return sum;
#endif
}

/* With a NaN among the lanes, this may be any of them. */
INLINE float peak_of_lanes(vec x) {
#if LANES == 16
    return _mm512_reduce_max_ps(x);
#else
    float peak = x[0];
    UNROLLED for (int lane = 1; lane < LANES; lane++) peak = x[lane] > peak ? x[lane] : peak;
    return peak;
#endif
}

INLINE float maximum_of_lanes(vec x) {
    return sum_of_lanes(choose(x != x, splat(1), splat(0))) ? NAN : peak_of_lanes(x);
}
