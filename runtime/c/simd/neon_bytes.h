/* The operations of generic_bytes.h in NEON. */
INLINE ivec load_some_bytes(const uint8_t *from, isize count) { return load_in_pieces(from, count); }
INLINE void store_some_bytes(uint8_t *to, ivec x, isize count) { copy_in_pieces(to, &x, count); }

INLINE ivec widen_low_bytes(ivec x) { return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)x)))); }
INLINE ivec widen_bytes(const uint8_t *from) { return widen_low_bytes(splat_word(from)); }

INLINE ivec round_to_ints(vec x) { return (ivec)vcvtnq_s32_f32((float32x4_t)x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

INLINE ivec narrow_to_bytes(const ivec *x) {
    int16x8_t low = vqmovn_high_s32(vqmovn_s32((int32x4_t)x[0]), (int32x4_t)x[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32((int32x4_t)x[2]), (int32x4_t)x[3]);
    return (ivec)vqmovun_high_s16(vqmovun_s16(low), high);
}

INLINE void interleave_bytes(const ivec *rows, ivec *words) {
    uint8x16x2_t ab = vzipq_u8((uint8x16_t)rows[0], (uint8x16_t)rows[1]);
    uint8x16x2_t cd = vzipq_u8((uint8x16_t)rows[2], (uint8x16_t)rows[3]);
    UNROLLED for (int half = 0; half < 2; half++) {
        uint16x8x2_t all = vzipq_u16((uint16x8_t)ab.val[half], (uint16x8_t)cd.val[half]);
        words[2 * half] = (ivec)all.val[0], words[2 * half + 1] = (ivec)all.val[1];
    }
}

/* An instruction covers 64 entries, and leaves the lanes alone whose index is beyond them. */
INLINE ivec look_up_bytes(const uint8_t *table, ivec qvalues) {
    uint8x16_t found = vdupq_n_u8(0);
    UNROLLED for (int first = 0; first < 256; first += 64)
        found =
            vqtbx4q_u8(found, vld1q_u8_x4(table + first), vsubq_u8((uint8x16_t)qvalues, vdupq_n_u8((uint8_t)first)));
    return (ivec)found;
}
