/* Vectors of bytes, for the instruction set at hand. generic_bytes.h describes the operations. */
#pragma once

enum { BYTE_LANES = 4 * LANES };

/* For fewer than BYTE_LANES bytes. Copies of constant sizes take no call. */
INLINE void copy_in_pieces(void *to, const void *from, isize count) {
    UNROLLED for (int size = BYTE_LANES / 2; size; size /= 2) {
        isize at = count & (BYTE_LANES - 2 * size);
        if (count & size) memcpy((char *)to + at, (const char *)from + at, (size_t)size);
    }
}

INLINE ivec load_in_pieces(const uint8_t *from, isize count) {
    ivec x = {0};
    copy_in_pieces(&x, from, count);
    return x;
}

INLINE ivec look_up_one_by_one(const uint8_t *table, ivec qvalues) {
    uvec found = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        uint32_t four = (uint32_t)qvalues[lane], entries = 0;
        UNROLLED for (int shift = 0; shift < 32; shift += 8) entries |= (uint32_t)table[four >> shift & 0xff] << shift;
        found[lane] = entries;
    }
    return (ivec)found;
}

#if LANES == 16
#include "avx512_bytes.h"
#elif LANES == 8
#include "avx2_bytes.h"
#elif IRC_HAS_NEON
#include "neon_bytes.h"
#else
#include "generic_bytes.h"
#endif

/* These touch at most `count` bytes, where `count` is positive. The rest load as zero. */
INLINE ivec load_bytes(const uint8_t *from, isize count) {
    return __builtin_expect(count >= BYTE_LANES, 1) ? load_words(from) : load_some_bytes(from, count);
}

INLINE void store_bytes(uint8_t *to, ivec x, isize count) {
    if (__builtin_expect(count >= BYTE_LANES, 1)) store_words(to, x);
    else store_some_bytes(to, x, count);
}

INLINE ivec widen_first(const uint8_t *from, isize count) {
    return __builtin_expect(count >= LANES, 1) ? widen_bytes(from) : widen_low_bytes(load_some_bytes(from, count));
}

/* `dot_shifted(shift_qvalues(a), b, sums)` is `dot_bytes` with QVALUE_SHIFT taken from each byte of `a`.
   That is one instruction on NEON too, and a kernel makes up for it in its zero point. */
#if HAS_DOT_PRODUCT
enum { QVALUE_SHIFT = 128 };
INLINE ivec shift_qvalues(ivec a) { return (ivec)((uvec)a ^ 0x80808080); }
INLINE ivec dot_shifted(ivec a, ivec b, ivec sums) { return dot_signed_bytes(a, b, sums); }
#else
enum { QVALUE_SHIFT = 0 };
INLINE ivec shift_qvalues(ivec a) { return a; }
INLINE ivec dot_shifted(ivec a, ivec b, ivec sums) { return dot_bytes(a, b, sums); }
#endif
