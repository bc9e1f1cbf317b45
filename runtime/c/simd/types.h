/* Vectors of `LANES` elements, and what the compiler can do with them on any processor. */
#ifndef HAS_BFLOAT16
#define HAS_BFLOAT16 0 /* whether some processors with the set have products of bfloat16 */
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define SHARED static __attribute__((noinline, unused))
#ifndef UNROLLED
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE isize least(isize a, isize b) { return a < b ? a : b; }
INLINE isize most(isize a, isize b) { return a > b ? a : b; }
INLINE isize divide_up(isize a, isize b) { return (a + b - 1) / b; }
INLINE isize round_up(isize a, isize b) { return divide_up(a, b) * b; }

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec x) { *(unaligned_vec *)to = x; }

/* Keeps gcc from loading a vector anew for each instruction that uses it. */
INLINE vec in_register(vec x) {
#if LANES > 4
    __asm__("" : "+v"(x));
#endif
    return x;
}

INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }
INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec from_int32(vec bits) { return __builtin_convertvector((ivec)bits, vec); }

/* A word is any 32 bits, such as four bytes, at any alignment. */
INLINE ivec load_words(const void *from) { return (ivec)load(from); }
INLINE void store_words(void *to, ivec x) { store(to, (vec)x); }

INLINE ivec splat_word(const void *from) {
    int32_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits + (ivec){0};
}

INLINE vec splat_bits(const void *from) { return (vec)splat_word(from); }

INLINE ivec first_lanes(isize count) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < (int32_t)least(count, LANES);
}

/* `x * 2^n` in two factors, since the power itself may be out of range. `n` holds whole numbers. */
INLINE vec scale_in_two_steps(vec x, vec n) {
    uvec power = (uvec)(n + 0x1.8p23f) - (uvec)splat(0x1.8p23f), half = (uvec)((ivec)power >> 1);
    return x * (vec)((half + 127) << 23) * (vec)((power - half + 127) << 23);
}
