/* A binary heap of indices, for selecting and sorting without allocating. */
#pragma once

typedef struct {
    int64_t *items;
    isize count;
    bool (*comes_first)(const void *keys, int64_t a, int64_t b);
    const void *keys;
} Heap;

static void sift_down(const Heap *h, isize at) {
    int64_t item = h->items[at];
    for (isize child; (child = 2 * at + 1) < h->count; at = child) {
        if (child + 1 < h->count && h->comes_first(h->keys, h->items[child + 1], h->items[child])) child++;
        if (!h->comes_first(h->keys, h->items[child], item)) break;
        h->items[at] = h->items[child];
    }
    h->items[at] = item;
}

static void build_heap(const Heap *h) {
    for (isize at = h->count / 2; at-- > 0;) sift_down(h, at);
}

/* The first item, which moves to just past the rest. */
static int64_t pop_heap(Heap *h) {
    int64_t first = h->items[0];
    h->items[0] = h->items[--h->count];
    sift_down(h, 0);
    return h->items[h->count] = first;
}
