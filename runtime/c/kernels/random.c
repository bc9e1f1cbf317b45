/* Random numbers, from the SplitMix64 generator. */

static float next_uniform(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (float)((bits ^ bits >> 31) >> 40) * 0x1p-24f;
}

static void draw(Worker *worker, const Draw *d) {
    /* Stirred on every call, so that instances and forked processes go their own ways. */
    uint64_t *state = &worker->context->random_state;
    *state += ((uint64_t)time(NULL) << 32 ^ (uint64_t)clock() ^ (uintptr_t)state << 12) * UINT64_C(0xd1342543de82ef95);
    float *out = d->out.data;
    for (isize at = 0, count = d->out.shape[0]; at < count; at++) {
        out[at] = next_uniform(state);
        if (!d->is_normal) continue;
        /* The Box-Muller transform gives two at a time. */
        float radius = sqrtf(-2 * logf(1 - out[at])), angle = 6.28318531f * next_uniform(state);
        out[at] = radius * cosf(angle);
        if (at + 1 < count) out[++at] = radius * sinf(angle);
    }
}
