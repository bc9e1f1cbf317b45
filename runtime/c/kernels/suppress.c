/* Non-maximum suppression. */
#include "heap.h"

INLINE float extent(const float *box, int axis, bool upper) {
    float a = box[axis], b = box[axis + 2];
    return a != a || b != b ? NAN : (a > b) == upper ? a : b;
}

/* The intersection over union. A box with a NaN or without an area overlaps nothing. */
static float overlap(const float *a, const float *b) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low_a = extent(a, axis, false), high_a = extent(a, axis, true);
        float low_b = extent(b, axis, false), high_b = extent(b, axis, true);
        if (!(high_a > low_b && high_b > low_a)) return 0;
        shared *= (high_a < high_b ? high_a : high_b) - (low_a > low_b ? low_a : low_b);
        area_a *= high_a - low_a, area_b *= high_b - low_b;
    }
    return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

static bool scores_higher(const void *scores, int64_t a, int64_t b) {
    const float *score = scores;
    return score[a] > score[b] || (score[a] == score[b] && a < b);
}

/* `rows` has room for `limit` picks of every image and class, and `count` tells how many it got. */
static void suppress(Worker *worker, const Suppress *s) {
    isize classes = s->scores.shape[1], boxes = s->scores.shape[2], count = 0;
    int64_t *items = (int64_t *)irc_scratch(worker, 2 * boxes), (*rows)[3] = (int64_t (*)[3])s->rows.data;
    for (isize list = 0; items && list < s->scores.shape[0] * classes; list++) {
        const float *corners = s->boxes.data + list / classes * boxes * 4, *scores = s->scores.data + list * boxes;
        Heap heap = {items, 0, scores_higher, scores};
        for (isize box = 0; box < boxes; box++)
            if (scores[box] > *s->score_threshold.data) items[heap.count++] = box;
        build_heap(&heap);
        float threshold = *s->iou_threshold.data;
        for (isize first = count; heap.count && count - first < s->limit;) {
            int64_t box = pop_heap(&heap), rival = first;
            while (rival < count && overlap(corners + 4 * rows[rival][2], corners + 4 * box) <= threshold) rival++;
            if (rival < count) continue;
            rows[count][0] = list / classes, rows[count][1] = list % classes, rows[count++][2] = box;
            if (threshold > 0.5f) threshold *= s->eta;
        }
    }
    *s->count.data = count;
}
