/* Kernels that pick elements. */
#include "heap.h"

static void nonzero(Worker *worker, const Nonzero *n) {
    (void)worker;
    int64_t *out = n->out.data;
    for (isize at = 0; at < n->x.shape[0]; at++)
        if (n->x.data[at]) *out++ = at;
}

static bool ranks_lower(const void *keys, int64_t a, int64_t b) {
    const int64_t *key = keys;
    return key[a] < key[b] || (key[a] == key[b] && a > b);
}

/* The indices of the largest keys of each row, best first. The worst so far is at the top of a heap. */
static void top_k(Worker *worker, const TopK *t) {
    (void)worker;
    isize size = t->keys.shape[1], count = t->out.shape[1];
    for (isize row = 0; count && row < t->out.shape[0]; row++) {
        Heap heap = {t->out.data + row * count, count, ranks_lower, t->keys.data + row * size};
        for (isize at = 0; at < count; at++) heap.items[at] = at;
        build_heap(&heap);
        for (isize at = count; at < size; at++)
            if (ranks_lower(heap.keys, heap.items[0], at)) heap.items[0] = at, sift_down(&heap, 0);
        while (heap.count) pop_heap(&heap);
    }
}
