/* A tile of attention: some queries that share their keys and values, what each sees, and their running softmax.
   Each view is `[batch, head, position, feature]`. */
#pragma once

#include "functions.h"

enum { TILE_QUERIES = TILE_VECTORS * LANES };

/* A key that is masked this far down gets no weight beside one that is not, whatever their scores. */
#define MASKED_OUT -1e30f
#define LOWEST_FLOAT -0x1.fffffep127f

typedef struct {
    isize first, end;
} Span;

/* The keys that one query sees. */
typedef struct {
    const float *mask;
    Span allowed;    /* by its position and the length */
    Span weighed;    /* those less the ones that the mask rules out at both ends */
    bool needs_mask; /* whether the mask is anything but zeros there */
} Sight;

/* The heads of a group take turns, so that a tile spans few positions and causality hides little within it. */
typedef struct {
    isize count;
    const float *key, *value, *query[TILE_QUERIES];
    float *out[TILE_QUERIES];
    Sight sights[TILE_QUERIES];
    Span seen_by_any, seen_by_all;
    bool needs_mask, has_one_mask;
} Tile;

/* For each query: the largest score so far, and the sums of `exp(score - peak)` alone and times the values. */
typedef struct {
    float peaks[TILE_QUERIES], totals[TILE_QUERIES];
    float sums[]; /* in rows of whole vectors */
} Mixture;

INLINE bool is_masked_out(const float *mask) { return !any_lane(~(load(mask) <= MASKED_OUT)); }

/* If the mask rules out every key, the softmax still spreads over them, so all are kept. */
static void trim_by_mask(Sight *s) {
    isize first = s->allowed.first, end = s->allowed.end;
    while (end - first >= LANES && is_masked_out(s->mask + end - LANES)) end -= LANES;
    while (end > first && s->mask[end - 1] <= MASKED_OUT) end--;
    while (end - first >= LANES && is_masked_out(s->mask + first)) first += LANES;
    while (end > first && s->mask[first] <= MASKED_OUT) first++;
    ivec marks = {0};
    for (isize at = first; at < end; at += LANES) marks |= load_first(s->mask + at, end - at) != 0;
    s->needs_mask = first == end || any_lane(marks);
    if (first < end) s->weighed = (Span){first, end};
}

static Span allowed_keys(const Attend *a, isize image, isize head, isize query) {
    isize start = a->starts.data ? *PIXEL(a->starts, image, head, 0) : 0;
    isize position = least(most(start, -IRC_MAX_ELEMENTS), IRC_MAX_ELEMENTS) + query;
    Span span = {a->window ? most(position + 1 - least(a->window, IRC_MAX_ELEMENTS), 0) : 0, a->key.shape[2]};
    if (a->lengths.data) span.end = least(span.end, *PIXEL(a->lengths, image, head, 0));
    if (a->causal) span.end = least(span.end, position + 1);
    return span.first < span.end ? span : (Span){0, 0};
}

INLINE bool is_sight_of(const Sight *s, const float *mask, Span allowed) {
    return s->mask == mask && s->allowed.first == allowed.first && s->allowed.end == allowed.end;
}

/* `t` is zeros or an earlier tile, whose sights save reading the same rows of the mask again. */
SHARED void place_tile(Tile *t, const Attend *a, isize image, isize key_head, isize first) {
    t->count = least(TILE_QUERIES, a->out.shape[2] * a->group - first);
    t->key = PIXEL(a->key, image, key_head, 0), t->value = PIXEL(a->value, image, key_head, 0);
    t->needs_mask = false, t->has_one_mask = true;
    Span any = {a->key.shape[2], 0}, all = {0, a->key.shape[2]};
    for (isize at = 0, query = first / a->group, member = first % a->group; at < t->count; at++) {
        isize head = key_head * a->group + member;
        t->query[at] = PIXEL(a->query, image, head, query), t->out[at] = PIXEL(a->out, image, head, query);
        const float *mask = a->mask.data ? PIXEL(a->mask, image, head, query) : NULL;
        Span allowed = allowed_keys(a, image, head, query);
        Sight *s = &t->sights[at];
        if (at && is_sight_of(s - 1, mask, allowed)) *s = s[-1];
        else if (!is_sight_of(s, mask, allowed)) {
            *s = (Sight){mask, allowed, allowed, false};
            if (mask) trim_by_mask(s);
        }
        if (s->weighed.end) any = (Span){least(any.first, s->weighed.first), most(any.end, s->weighed.end)};
        all = (Span){most(all.first, s->weighed.first), least(all.end, s->weighed.end)};
        t->needs_mask |= s->needs_mask, t->has_one_mask &= mask == t->sights[0].mask;
        if (++member == a->group) member = 0, query++;
    }
    t->seen_by_any = any.end ? any : (Span){0, 0}, t->seen_by_all = all;
}

INLINE isize mixture_floats(isize count, isize features) {
    return 2 * TILE_QUERIES + count * round_up(features, LANES);
}

/* The peaks start finite, so that a score of -inf gets a weight of 0 and not NaN. */
INLINE void clear_mixture(Mixture *m, isize count, isize features) {
    memset(m, 0, sizeof(float) * (size_t)mixture_floats(count, features));
    for (isize at = 0; at < TILE_QUERIES; at += LANES) store(m->peaks + at, splat(LOWEST_FLOAT));
}

/* For scores that are at most their peak. Subnormal weights are slow, and make no difference beside a 1. */
INLINE vec weight_of(vec score, vec peak) {
    vec x = score - peak;
    return choose(x < -87, splat(0), bounded_exponential(at_least(x, splat(-87))));
}

/* Takes in the mixture of other keys for the same queries. */
static void merge_mixtures(Mixture *m, const Mixture *other, isize count, isize features) {
    float own_shares[TILE_QUERIES], other_shares[TILE_QUERIES];
    for (isize at = 0; at < count; at += LANES) {
        vec peak = at_least(load(m->peaks + at), load(other->peaks + at));
        vec own = weight_of(load(m->peaks + at), peak), theirs = weight_of(load(other->peaks + at), peak);
        store(m->totals + at, load(m->totals + at) * own + load(other->totals + at) * theirs);
        store(m->peaks + at, peak), store(own_shares + at, own), store(other_shares + at, theirs);
    }
    for (isize row = 0, pitch = round_up(features, LANES); row < count; row++)
        for (isize at = row * pitch; at < (row + 1) * pitch; at += LANES)
            store(m->sums + at, load(m->sums + at) * own_shares[row] + load(other->sums + at) * other_shares[row]);
}

/* Weights of zero still pass on a NaN or an infinity among the values. */
static void weigh_by_zeros(float *out, const Attend *a, const float *value, Span keys) {
    for (isize key = keys.first; key < keys.end; key++)
        for (isize at = 0; at < a->out.shape[3]; at++) out[at] += 0 * value[key * a->value.strides[2] + at];
}

SHARED void write_tile(const Tile *t, const Attend *a, const Mixture *m) {
    isize features = a->out.shape[3], pitch = round_up(features, LANES);
    for (isize row = 0; row < t->count; row++) {
        float *out = t->out[row], total = m->totals[row], share = 1 / total;
        if (!t->sights[row].allowed.end || (a->zero_nan_rows && !(total > 0))) {
            memset(out, 0, sizeof(float) * (size_t)features);
            if (total != total) weigh_by_zeros(out, a, t->value, t->sights[row].allowed);
            continue;
        }
        for (isize at = 0; at < features; at += LANES)
            store_first(out + at, load(m->sums + row * pitch + at) * share, features - at);
    }
}
