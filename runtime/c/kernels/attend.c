/* Scaled dot-product attention. A tile of queries sweeps the keys that it sees once, a block at a time, and keeps a
   running softmax. So keys and values are read where they lie, and only one block of scores exists. */
#include "attention_tile.h"
#include "shuffles.h"
#include "strided_product.h"

enum {
    KEY_BLOCK = 96,                 /* whole vectors and tiles; its scores and values stay in the first-level cache */
    TOUCH_DISTANCE = 2 * KEY_BLOCK, /* beyond the block that is being fetched */
    /* With fewer tiles than this, threads share the keys of each, in parts of about so many. */
    FEW_TILES = 16,
    KEYS_PER_PART = 256,
    MAX_PARTS = 8
};

/* One thread's scratch memory. */
typedef struct {
    float *queries, *scores, *rows;
    Mixture *mixture;
} AttendRoom;

typedef struct {
    const Attend *attend;
    isize tiles, parts; /* per head of the keys, and per tile */
    isize room_floats, part_floats;
    const Worker *caller;
    float *callers_room; /* after which lie the mixtures of all parts, if there are several */
} AttendJob;

INLINE vec capped(vec scores, float cap) { return hyperbolic_tangent(scores * (1 / cap)) * cap; }

/* Keys or values as rows of whole vectors: themselves, or else a copy in `spare`. `stride` gets that of the rows. */
static const float *as_vector_rows(const ConstFloats4 *view, const float *head, Span keys, bool packs, float *spare,
                                   isize *stride) {
    isize width = view->shape[3], pitch = round_up(width, LANES), step = view->strides[3];
    const float *from = head + keys.first * (*stride = view->strides[2]);
    if (step == 1 && width == pitch && (!packs || *stride == pitch)) return from;
    for (float *to = spare; to < spare + (keys.end - keys.first) * pitch; to += pitch, from += *stride) {
        if (step == 1)
            for (isize at = 0; at < width; at += LANES) store(to + at, load_first(from + at, width - at));
        else
            for (isize at = 0; at < pitch; at++) to[at] = at < width ? from[at * step] : 0;
    }
    *stride = pitch;
    return spare;
}

/* The address of a row of keys or values, for prefetching. Past those that the tile sees come the next head's. */
INLINE uintptr_t row_address(const ConstFloats4 *view, const float *head, const Tile *t, isize row) {
    Span seen = t->seen_by_any;
    isize offset =
        row < seen.end ? row * view->strides[2] : view->strides[1] + (row - seen.end + seen.first) * view->strides[2];
    return (uintptr_t)head + (uintptr_t)offset * sizeof(float);
}

/* Asks for one line far ahead, so that the address of its page is translated by the time that the rest is needed. */
INLINE void touch_rows(const Attend *a, const Tile *t, isize row) {
    __builtin_prefetch((const void *)row_address(&a->key, t->key, t, row), 0, 2);
    __builtin_prefetch((const void *)row_address(&a->value, t->value, t, row), 0, 2);
}

/* Adds a block of values to the mixture, by weights that lie at these strides, and fetches the next keys. */
static void mix_values(const Attend *a, const Tile *t, const AttendRoom *room, Span keys, const float *shares,
                       isize query_stride, isize key_stride) {
    isize pitch = round_up(a->out.shape[3], LANES), stride;
    /* Rows that lie far apart would share few sets of the cache, which matters if they are read often. */
    const float *values = as_vector_rows(&a->value, t->value, keys, t->count > 4 * TILE_ROWS, room->rows, &stride);
    multiply_strided(&(StridedProduct){.a = room->scores,
                                       .b = values,
                                       .shares = shares,
                                       .out = room->mixture->sums,
                                       .rows = t->count,
                                       .depth = keys.end - keys.first,
                                       .vectors = pitch / LANES,
                                       .a_row = query_stride,
                                       .a_step = key_stride,
                                       .b_row = stride,
                                       .out_row = pitch,
                                       .ahead = row_address(&a->key, t->key, t, keys.end),
                                       .ahead_row = a->key.strides[2]});
}

/* Many queries lie across the lanes, and the scores are `[key, query]`. The softmax then needs no sum of lanes. */

/* Writes or adds `factor` times the part `columns` of each of the tile's rows as a column of `to`. */
static void transpose_rows(float *to, const float *const *rows, isize count, Span columns, float factor, bool adds) {
    for (isize first = 0; first < count; first += LANES) {
        for (isize at = columns.first; at < columns.end; at += LANES) {
            vec square[LANES];
            isize left = columns.end - at;
            UNROLLED for (int row = 0; row < LANES; row++)
                square[row] = load_first(rows[least(first + row, count - 1)] + at, left);
            transpose_vectors(square);
            float *target = to + (at - columns.first) * TILE_QUERIES + first;
            UNROLLED for (int row = 0; row < LANES; row++, target += TILE_QUERIES)
                store(target, adds ? load(target) + square[row] : square[row] * factor);
        }
    }
}

static void adjust_wide_scores(const Attend *a, const Tile *t, float *scores, Span keys) {
    isize count = keys.end - keys.first;
    for (isize key = 0; a->softcap && key < count; key++)
        for (float *at = scores + key * TILE_QUERIES, *end = at + t->count; at < end; at += LANES)
            store(at, capped(load(at), a->softcap));
    if (t->needs_mask && t->has_one_mask) {
        for (isize key = 0; key < count; key++)
            for (float *at = scores + key * TILE_QUERIES, *end = at + t->count; at < end; at += LANES)
                store(at, load(at) + t->sights[0].mask[keys.first + key]);
    } else if (t->needs_mask) {
        const float *masks[TILE_QUERIES];
        for (isize at = 0; at < t->count; at++) masks[at] = t->sights[at].mask;
        transpose_rows(scores, masks, t->count, keys, 1, true);
    }
    if (keys.first >= t->seen_by_all.first && keys.end <= t->seen_by_all.end) return;
    int32_t firsts[TILE_QUERIES] = {0}, ends[TILE_QUERIES] = {0};
    for (isize at = 0; at < t->count; at++)
        firsts[at] = (int32_t)t->sights[at].weighed.first, ends[at] = (int32_t)t->sights[at].weighed.end;
    for (int32_t key = (int32_t)keys.first; key < keys.end; key++, scores += TILE_QUERIES) {
        if (key >= t->seen_by_all.first && key < t->seen_by_all.end) continue;
        for (isize at = 0; at < t->count; at += LANES) {
            ivec is_seen = (load_words(firsts + at) <= key) & (load_words(ends + at) > key);
            store(scores + at, choose(is_seen, load(scores + at), splat(-INFINITY)));
        }
    }
}

/* Turns scores into weights. `shares` get what the mixture so far must shrink by. */
static void weigh_wide_scores(Mixture *m, float *scores, isize keys, isize count, float *shares) {
    for (isize at = 0; at < count; at += LANES) {
        float *first = scores + at, *last = first + (keys - 1) * TILE_QUERIES;
        vec before = load(m->peaks + at), peak = before, other = before, total = {0};
        /* From both ends, since each maximum waits for the one before. */
        for (float *low = first, *high = last; low <= high; low += TILE_QUERIES, high -= TILE_QUERIES)
            peak = at_least(peak, load(low)), other = at_least(other, load(high));
        peak = at_least(peak, other);
        for (float *score = first; score <= last; score += TILE_QUERIES) {
            vec weight = weight_of(load(score), peak);
            store(score, weight), total += weight;
        }
        vec share = weight_of(before, peak);
        store(m->totals + at, multiply_add(load(m->totals + at), share, total));
        store(m->peaks + at, peak), store(shares + at, share);
    }
}

static void sweep_wide(const Attend *a, const Tile *t, const AttendRoom *room, Span span) {
    isize depth = a->key.shape[3];
    transpose_rows(room->queries, t->query, t->count, (Span){0, depth}, a->scale, false);
    for (isize first = span.first; first < span.end; first += KEY_BLOCK) {
        Span keys = {first, least(first + KEY_BLOCK, span.end)};
        multiply_strided(&(StridedProduct){.a = t->key + first * a->key.strides[2],
                                           .b = room->queries,
                                           .out = room->scores,
                                           .rows = keys.end - first,
                                           .depth = depth,
                                           .vectors = divide_up(t->count, LANES),
                                           .a_row = a->key.strides[2],
                                           .a_step = a->key.strides[3],
                                           .b_row = TILE_QUERIES,
                                           .out_row = TILE_QUERIES,
                                           .ahead = row_address(&a->value, t->value, t, first),
                                           .ahead_row = a->value.strides[2]});
        adjust_wide_scores(a, t, room->scores, keys);
        float shares[TILE_QUERIES];
        weigh_wide_scores(room->mixture, room->scores, keys.end - first, t->count, shares);
        mix_values(a, t, room, keys, shares, 1, TILE_QUERIES);
    }
}

/* Too few queries to fill the lanes, as in a step of a decoder: the scores are `[query, key]`. */

/* The products of a query with `count` keys, which is LANES at most. The other lanes repeat the last. */
INLINE vec score_keys(const float *query, const float *keys, isize stride, isize pitch, isize count) {
    vec sums[LANES];
    UNROLLED for (int key = 0; key < LANES; key++) sums[key] = splat(0);
    for (isize at = 0; at < pitch; at += LANES) {
        vec factor = load(query + at);
        const float *row = keys + at;
        UNROLLED for (int key = 0; key < LANES; key++) {
            sums[key] = multiply_add(load(row), factor, sums[key]);
            if (key + 1 < count) row += stride;
        }
    }
    return sums_of_vectors(sums);
}

/* Turns one query's scores into weights, and gives what its mixture so far must shrink by. */
static float weigh_narrow_scores(const Attend *a, const Sight *s, float *scores, Span keys, float *peak, float *total) {
    vec peaks = splat(*peak), totals = {0};
    for (isize key = keys.first; key < keys.end; key += LANES) {
        vec x = load(scores + key - keys.first);
        if (a->softcap) x = capped(x, a->softcap);
        if (s->needs_mask) x += load_first(s->mask + key, keys.end - key);
        ivec is_seen = ~first_lanes(s->weighed.first - key) & first_lanes(least(s->weighed.end, keys.end) - key);
        x = choose(is_seen, x, splat(-INFINITY));
        store(scores + key - keys.first, x), peaks = at_least(peaks, x);
    }
    peaks = splat(peak_of_lanes(peaks));
    for (isize at = 0; at < keys.end - keys.first; at += LANES) {
        vec weight = weight_of(load(scores + at), peaks);
        store(scores + at, weight), totals += weight;
    }
    float share = weight_of(splat(*peak), peaks)[0];
    *peak = peaks[0], *total = *total * share + sum_of_lanes(totals);
    return share;
}

static void sweep_narrow(const Attend *a, const Tile *t, const AttendRoom *room, Span span) {
    isize depth = a->key.shape[3], pitch = round_up(depth, LANES);
    for (isize row = 0; row < t->count; row++)
        for (isize at = 0; at < depth; at += LANES)
            store(room->queries + row * pitch + at, load_first(t->query[row] + at, depth - at) * a->scale);
    for (isize first = span.first; first < span.end; first += KEY_BLOCK) {
        Span keys = {first, least(first + KEY_BLOCK, span.end)};
        isize stride;
        const float *rows = as_vector_rows(&a->key, t->key, keys, false, room->rows, &stride);
        for (isize at = 0, left = keys.end - first; left > 0; at += LANES, left -= LANES) {
            touch_rows(a, t, first + at + TOUCH_DISTANCE);
            for (isize row = 0; row < t->count; row++) {
                /* The values arrive meanwhile. Their fetches are spread out, since a burst would stall. */
                for (isize key = row; key < least(left, LANES); key += t->count) {
                    const char *value = (const char *)row_address(&a->value, t->value, t, first + at + key);
                    for (isize byte = 0; byte < 4 * a->out.shape[3]; byte += IRC_ALIGNMENT)
                        __builtin_prefetch(value + byte);
                }
                const float *query = room->queries + row * pitch;
                vec scores = left >= LANES ? score_keys(query, rows + at * stride, stride, pitch, LANES)
                                           : score_keys(query, rows + at * stride, stride, pitch, left);
                store(room->scores + row * KEY_BLOCK + at, scores);
            }
        }
        float shares[LANES];
        for (isize row = 0; row < t->count; row++)
            shares[row] = weigh_narrow_scores(a, &t->sights[row], room->scores + row * KEY_BLOCK, keys,
                                              room->mixture->peaks + row, room->mixture->totals + row);
        mix_values(a, t, room, keys, shares, KEY_BLOCK, 1);
    }
}

/* Early and late tiles take turns, so that under causality any run of them is about as much work. Where the heads
   share rows of a mask, they come first and read those once; else the tiles do, and share keys that are in cache. */
static void place_numbered_tile(Tile *t, const AttendJob *job, isize number) {
    const Attend *a = job->attend;
    isize heads = a->key.shape[1], image = number / (heads * job->tiles), within = number % (heads * job->tiles);
    bool shares_mask = a->mask.data && a->mask.strides[2] && !a->mask.strides[1];
    isize head = shares_mask ? within % heads : within / job->tiles;
    isize turn = shares_mask ? within / heads : within % job->tiles;
    place_tile(t, a, image, head, (turn % 2 ? job->tiles - 1 - turn / 2 : turn / 2) * TILE_QUERIES);
}

INLINE Mixture *mixture_of_part(const AttendJob *job, isize item) {
    return (Mixture *)(job->callers_room + job->room_floats + item * job->part_floats);
}

INLINE isize widest_row(const Attend *a) { return round_up(most(a->key.shape[3], a->out.shape[3]), LANES); }

static void attend_parts(Worker *worker, const void *record, isize begin, isize end) {
    const AttendJob *job = record;
    const Attend *a = job->attend;
    AttendRoom room = {.queries = worker == job->caller ? job->callers_room : irc_scratch(worker, job->room_floats)};
    if (!room.queries) return;
    room.scores = room.queries + TILE_QUERIES * widest_row(a), room.rows = room.scores + KEY_BLOCK * TILE_QUERIES;
    room.mixture = (Mixture *)(room.rows + KEY_BLOCK * widest_row(a));
    Tile t = {0};
    for (isize item = begin; item < end; item++) {
        isize part = item % job->parts;
        if (item == begin || !part) place_numbered_tile(&t, job, item / job->parts);
        Span span = t.seen_by_any;
        if (job->parts > 1) {
            isize length = round_up(divide_up(span.end - span.first, job->parts), LANES);
            span = (Span){span.first + part * length, least(span.first + (part + 1) * length, span.end)};
            room.mixture = mixture_of_part(job, item);
        }
        clear_mixture(room.mixture, t.count, a->out.shape[3]);
        (t.count <= 3 * LANES / 4 ? sweep_narrow : sweep_wide)(a, &t, &room, span);
        if (job->parts == 1) write_tile(&t, a, room.mixture);
    }
}

static void attend(Worker *worker, const Attend *a) {
    isize queries = a->out.shape[2] * a->group, keys = a->key.shape[2], features = a->out.shape[3];
    AttendJob job = {.attend = a, .tiles = divide_up(queries, TILE_QUERIES), .parts = 1, .caller = worker};
    isize tiles = a->out.shape[0] * a->key.shape[1] * job.tiles;
    if (!tiles || !features) return;
    /* However few the queries, fetching a key and its value takes as long as about ten of them. */
    isize cycles_per_query = least(keys * (a->key.shape[3] + features + 32) / (2 * LANES), 1 << 20);
    isize cost = tiles * most(least(queries, TILE_QUERIES), 10) * cycles_per_query;
    if (tiles < FEW_TILES && job.tiles == 1 && cost >= 2 * CYCLES_PER_PIECE) {
        /* An even count suits two threads. It never depends on those at hand, and so neither does the result. */
        job.parts = least(2 * divide_up(keys, 2 * KEYS_PER_PART), MAX_PARTS);
        cost = most(cost, tiles * job.parts * CYCLES_PER_PIECE); /* larger pieces would be uneven */
    }
    job.part_floats = mixture_floats(least(queries, TILE_QUERIES), features);
    job.room_floats = (TILE_QUERIES + KEY_BLOCK) * widest_row(a) + KEY_BLOCK * TILE_QUERIES + job.part_floats;
    job.callers_room = irc_scratch(worker, job.room_floats + (job.parts > 1 ? tiles * job.parts * job.part_floats : 0));
    if (!job.callers_room) return;
    irc_parallel(worker, attend_parts, &job, tiles * job.parts, cost);
    if (job.parts == 1 || worker->context->lacks_memory) return;
    Tile t = {0};
    for (isize number = 0; number < tiles; number++) {
        place_numbered_tile(&t, &job, number);
        Mixture *whole = mixture_of_part(&job, number * job.parts);
        for (isize part = 1; part < job.parts; part++)
            merge_mixtures(whole, mixture_of_part(&job, number * job.parts + part), t.count, features);
        write_tile(&t, a, whole);
    }
}
