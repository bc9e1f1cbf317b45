/* The operations on bytes that each instruction set provides, here in plain C. An `ivec` holds BYTE_LANES of them. */
typedef uint8_t byte_vec __attribute__((vector_size(BYTE_LANES)));
typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

/* These two touch only the first `count` bytes in memory, which are fewer than BYTE_LANES. The rest load as zero. */
INLINE ivec load_some_bytes(const uint8_t *from, isize count) { return load_in_pieces(from, count); }
INLINE void store_some_bytes(uint8_t *to, ivec x, isize count) { copy_in_pieces(to, &x, count); }

/* One byte for each lane, from memory or from the start of a vector. */
INLINE ivec widen_bytes(const uint8_t *from) { return (ivec){from[0], from[1], from[2], from[3]}; }
INLINE ivec widen_low_bytes(ivec x) { return (x[0] + (ivec){0}) >> (ivec){0, 8, 16, 24} & 0xff; }

/* To the nearest, ties to even. `x` is at most 255, and what lies below -512 may give any number that does too. */
INLINE ivec round_to_ints(vec x) { return (ivec)(at_least(x, splat(-513)) + 0x1.8p23f) - (ivec)splat(0x1.8p23f); }

/* The lanes of four vectors, in order. None is above 255, and negative ones become 0. */
INLINE ivec narrow_to_bytes(const ivec *x) {
    lane_bytes parts[4];
    UNROLLED for (int v = 0; v < 4; v++) parts[v] = __builtin_convertvector(x[v] & (x[v] > 0), lane_bytes);
    return load_words(parts);
}

INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)choose((ivec)((byte_vec)a > (byte_vec)b), (vec)a, (vec)b); }

/* Word i of the four results holds byte i of each of the four rows. */
INLINE void interleave_bytes(const ivec *rows, ivec *words) {
    UNROLLED for (int v = 0; v < 4; v++) {
        uvec word = {0};
        UNROLLED for (int r = 0; r < 4; r++) word |= (uvec)widen_low_bytes((ivec){rows[r][v]}) << 8 * r;
        words[v] = (ivec)word;
    }
}

/* `table` has 256 entries. */
INLINE ivec look_up_bytes(const uint8_t *table, ivec qvalues) { return look_up_one_by_one(table, qvalues); }
