/* Quantises floats over their own range. */
#include "quantize.c"

static void quantize_dynamically(Worker *worker, const QuantizeDynamically *record) {
    const float *x = record->x.data;
    isize count = record->x.shape[0];
    /* Four of each, so that no comparison waits for the one before. NaN loses them all. */
    vec lows[4] = {{0}}, highs[4] = {{0}};
    for (isize first = 0; first < count; first += 4 * LANES) {
        UNROLLED for (int v = 0; v < 4; v++) {
            isize at = first + v * LANES;
            vec value = at < count ? load_first(x + at, count - at) : splat(0);
            lows[v] = choose(value < lows[v], value, lows[v]), highs[v] = choose(value > highs[v], value, highs[v]);
        }
    }
    float low = -peak_of_lanes(-at_most(at_most(lows[0], lows[1]), at_most(lows[2], lows[3])));
    float high = peak_of_lanes(at_least(at_least(highs[0], highs[1]), at_least(highs[2], highs[3])));
    float scale = (high - low) / 255, span_below = -low;
    *record->scale.data = scale = scale == 0 ? 1 : scale;
    *record->zero_point.data = (uint8_t)quantize_some(&span_below, 1, scale, make_encoder(0, 0, 255))[0];
    quantize(worker, &(Quantize){.x = {x, {1, 1, 1, count}, {0}},
                                 .out = {record->qvalues.data, {1, 1, 1, count}, {0}},
                                 .scale = scale,
                                 .zero = *record->zero_point.data});
}
