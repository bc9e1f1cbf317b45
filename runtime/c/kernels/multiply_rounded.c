/* Dense layers with block-quantised weights, whose input is rounded to bytes for integer dot products. */
#include "block_tiles.h"

enum { CACHED_INPUT_BYTES = 1 << 18 }; /* so much of the rounded input stays in the second-level cache */

typedef int16_t span_shorts __attribute__((vector_size(2 * LANES)));
typedef int8_t span_qvalues __attribute__((vector_size(LANES)));

/* With a NaN or an infinity among the inputs the scale is NaN, and so are the results of that row. */
INLINE void round_span(RoundedSpan *span, const float *x, isize count, int zero_point) {
    vec values[FULL_SPAN / LANES], peaks = {0}, faults = {0}, sums = {0};
    UNROLLED for (int v = 0; v < FULL_SPAN / LANES; v++) {
        values[v] = count > v * LANES ? load_first(x + v * LANES, count - v * LANES) : splat(0);
        peaks = at_least(peaks, absolute(values[v])), faults += values[v] * 0;
    }
    /* The floor keeps the inverse finite. */
    float peak = peak_of_lanes(at_least(peaks, splat(0x1p-119f))), inverse = 127 / peak;
    UNROLLED for (int v = 0; v < FULL_SPAN / LANES; v++) {
        vec shifted = values[v] * inverse + ROUNDER;
        /* The low byte is the quantised value. GCC narrows whole vectors only by one step at a time. */
        span_qvalues qvalues =
            __builtin_convertvector(__builtin_convertvector((ivec)shifted, span_shorts), span_qvalues);
        memcpy(span->qvalues + v * LANES, &qvalues, sizeof qvalues);
        sums += shifted - ROUNDER;
    }
    float sum = sum_of_lanes(sums + faults);
    span->scale = peak * (1.0f / 127) + sum * 0, span->sum = sum * span->scale;
    span->zero_term = sum == sum ? -(int32_t)sum * zero_point : 0;
}

static void round_rows(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const BlocksJob *job = record;
    isize height = job->height, length = job->span_length, depth = job->weights.depth;
    int zero_point = (int)most(job->weights.zero_point, 0);
    for (isize row = begin; row < end; row++) {
        /* The last tile is filled up with the last row. */
        const float *x = job->layer->x.data + least(row, job->rows - 1) * job->layer->x.strides[0];
        RoundedSpan *span = job->spans + row / height * height * job->span_count + row % height;
        for (isize at = 0; at < depth; at += length, span += height) {
            if (length == FULL_SPAN && at + FULL_SPAN <= depth) round_span(span, x + at, FULL_SPAN, zero_point);
            else round_span(span, x + at, least(length, depth - at), zero_point);
        }
    }
}

DEFINE_STRIPS(rounded_row, 1, true)
DEFINE_STRIPS(rounded_tiles, TALL_BYTE_ROWS, true)

/* The blocks must be multiples of HALF_SPAN. */
static void multiply_rounded(Worker *worker, const MultiplyRounded *m) {
    /* The tiles serve both kernels, whose records have the same fields. */
    MultiplyBlocks layer;
    _Static_assert(sizeof layer == sizeof *m, "the records must be alike");
    memcpy(&layer, m, sizeof layer);
    BlocksJob job = blocks_job(&layer, TALL_BYTE_ROWS);
    if (!job.rows) return;
    job.span_length = m->block % FULL_SPAN ? HALF_SPAN : FULL_SPAN;
    job.span_count = divide_up(job.weights.depth, job.span_length);
    isize padded = round_up(job.rows, job.height), row_bytes = job.span_count * (isize)sizeof(RoundedSpan);
    if (!(job.spans = (RoundedSpan *)irc_scratch(worker, padded * row_bytes / (isize)sizeof(float)))) return;
    irc_parallel(worker, round_rows, &job, padded, padded * job.weights.depth);
    isize most_rows = most(CACHED_INPUT_BYTES / row_bytes, 8 * job.height);
    run_blocks_job(worker, job.height == 1 ? rounded_row : rounded_tiles, &job, tile_width(&job), most_rows, 6 * LANES);
}
