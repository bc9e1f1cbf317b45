/* The operations of generic_bytes.h in AVX-512. */
INLINE __mmask64 byte_mask(isize count) { return (UINT64_C(1) << count) - 1; }
INLINE ivec load_some_bytes(const uint8_t *from, isize count) {
    return (ivec)_mm512_maskz_loadu_epi8(byte_mask(count), from);
}
INLINE void store_some_bytes(uint8_t *to, ivec x, isize count) {
    _mm512_mask_storeu_epi8(to, byte_mask(count), (__m512i)x);
}

INLINE ivec widen_bytes(const uint8_t *from) { return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)); }
INLINE ivec widen_low_bytes(ivec x) { return (ivec)_mm512_cvtepu8_epi32(_mm512_castsi512_si128((__m512i)x)); }
INLINE ivec round_to_ints(vec x) { return (ivec)_mm512_cvtps_epi32(x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)_mm512_max_epu8((__m512i)a, (__m512i)b); }

/* Packing and unpacking keep to blocks of 128 bits. Transposing the words as a 4x4 matrix makes up for that. */
INLINE __m512i transpose_words(__m512i x) {
    return _mm512_permutexvar_epi32((__m512i)(ivec){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, x);
}

INLINE ivec narrow_to_bytes(const ivec *x) {
    __m512i low = _mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]);
    __m512i high = _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]);
    return (ivec)transpose_words(_mm512_packus_epi16(low, high));
}

INLINE void interleave_bytes(const ivec *rows, ivec *words) {
    __m512i a = transpose_words((__m512i)rows[0]), b = transpose_words((__m512i)rows[1]);
    __m512i c = transpose_words((__m512i)rows[2]), d = transpose_words((__m512i)rows[3]);
    __m512i ab_low = _mm512_unpacklo_epi8(a, b), ab_high = _mm512_unpackhi_epi8(a, b);
    __m512i cd_low = _mm512_unpacklo_epi8(c, d), cd_high = _mm512_unpackhi_epi8(c, d);
    words[0] = (ivec)_mm512_unpacklo_epi16(ab_low, cd_low);
    words[1] = (ivec)_mm512_unpackhi_epi16(ab_low, cd_low);
    words[2] = (ivec)_mm512_unpacklo_epi16(ab_high, cd_high);
    words[3] = (ivec)_mm512_unpackhi_epi16(ab_high, cd_high);
}

/* In the low byte of each 16 bits. Permutations of bytes need VBMI, so this fetches the pair that holds an entry. */
INLINE __m512i look_up_low_bytes(const uint8_t *table, __m512i qvalues) {
    __m512i places = _mm512_srli_epi16(qvalues, 1);
    __m512i first = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), places, _mm512_loadu_si512(table + 64));
    __m512i second =
        _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), places, _mm512_loadu_si512(table + 192));
    __m512i pairs = _mm512_mask_mov_epi16(first, _mm512_test_epi16_mask(qvalues, _mm512_set1_epi16(128)), second);
    return _mm512_mask_srli_epi16(pairs, _mm512_test_epi16_mask(qvalues, _mm512_set1_epi16(1)), pairs, 8);
}

INLINE ivec look_up_bytes(const uint8_t *table, ivec qvalues) {
    __m512i even = look_up_low_bytes(table, (__m512i)qvalues);
    __m512i odd = look_up_low_bytes(table, _mm512_srli_epi16((__m512i)qvalues, 8));
    return ((ivec)even & 0x00ff00ff) | (ivec)_mm512_slli_epi16(odd, 8);
}
