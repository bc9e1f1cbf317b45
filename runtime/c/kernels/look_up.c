/* Reads entries of a table that is stored for products: each is a column of block-quantised weights. */
#include "blocks.h"

static void look_up_items(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const LookUpBlocks *l = record;
    Blocks w = BLOCKS_OF(l, l->weights.shape[0] * PANEL, l->out.shape[1]);
    int per_word = 32 / w.bits;
    uint32_t mask = (1u << w.bits) - 1;
    for (isize item = begin; item < end; item++) {
        isize column = l->indices.data[item], lane = column % LANES;
        const uint32_t *start = column_start(&w, column - lane), *word = start + lane;
        float *out = l->out.data + item * l->out.strides[0];
        for (isize block = 0, at = 0; block < w.blocks; block++) {
            float scale = load_scales(&w, start, block)[lane], zero_point = load_zero_points(&w, start, block)[lane];
            for (isize block_end = least(at + w.block, w.depth); at < block_end; word += PANEL)
                for (int place = 0; place < per_word && at < block_end; place++)
                    out[at++] = ((float)(*word >> (place % 4 * 8 + place / 4 * 4) & mask) - zero_point) * scale;
        }
    }
}

static void look_up_blocks(Worker *worker, const LookUpBlocks *l) {
    irc_parallel(worker, look_up_items, l, l->out.shape[0], 4 * l->out.shape[0] * l->out.shape[1]);
}
