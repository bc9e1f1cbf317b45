/* The operations of generic_bytes.h in AVX2. */
INLINE ivec load_some_bytes(const uint8_t *from, isize count) {
    return count % 4 ? load_in_pieces(from, count) : (ivec)load_some((const void *)from, count / 4);
}

INLINE void store_some_bytes(uint8_t *to, ivec x, isize count) { copy_in_pieces(to, &x, count); }

INLINE ivec widen_bytes(const uint8_t *from) {
    int64_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (ivec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

INLINE ivec widen_low_bytes(ivec x) { return (ivec)_mm256_cvtepu8_epi32(_mm256_castsi256_si128((__m256i)x)); }
INLINE ivec round_to_ints(vec x) { return (ivec)_mm256_cvtps_epi32(x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)_mm256_max_epu8((__m256i)a, (__m256i)b); }

/* Packing and unpacking keep to halves of a vector, which the permutations make up for. */
INLINE ivec narrow_to_bytes(const ivec *x) {
    __m256i low = _mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]);
    __m256i high = _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]);
    return (ivec)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), (__m256i)(ivec){0, 4, 1, 5, 2, 6, 3, 7});
}

INLINE __m256i even_words_first(ivec x) {
    return _mm256_permutevar8x32_epi32((__m256i)x, (__m256i)(ivec){0, 2, 4, 6, 1, 3, 5, 7});
}

INLINE void interleave_bytes(const ivec *rows, ivec *words) {
    __m256i a = even_words_first(rows[0]), b = even_words_first(rows[1]);
    __m256i c = even_words_first(rows[2]), d = even_words_first(rows[3]);
    __m256i ab_low = _mm256_unpacklo_epi8(a, b), ab_high = _mm256_unpackhi_epi8(a, b);
    __m256i cd_low = _mm256_unpacklo_epi8(c, d), cd_high = _mm256_unpackhi_epi8(c, d);
    words[0] = (ivec)_mm256_unpacklo_epi16(ab_low, cd_low);
    words[1] = (ivec)_mm256_unpackhi_epi16(ab_low, cd_low);
    words[2] = (ivec)_mm256_unpacklo_epi16(ab_high, cd_high);
    words[3] = (ivec)_mm256_unpackhi_epi16(ab_high, cd_high);
}

INLINE ivec look_up_bytes(const uint8_t *table, ivec qvalues) { return look_up_one_by_one(table, qvalues); }
