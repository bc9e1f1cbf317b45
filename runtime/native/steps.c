/* The entry point, which runs a list of kernel calls, and the kernels' scratch memory. */
#include "steps.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    void (*kernel)(const void *record);
    isize bytes; /* of the record that follows */
} Step;

typedef struct {
    float *data[SCRATCH_LANES];
    isize floats[SCRATCH_LANES];
} Scratch;

static pthread_key_t scratch_key;
static pthread_once_t scratch_once = PTHREAD_ONCE_INIT;
static bool has_scratch_key;
static _Atomic isize failed_allocations;

static void free_scratch(void *memory) {
    for (int lane = 0; lane < SCRATCH_LANES; lane++) free(((Scratch *)memory)->data[lane]);
    free(memory);
}

static void create_scratch_key(void) { has_scratch_key = !pthread_key_create(&scratch_key, free_scratch); }

static Scratch *own_scratch(void) {
    pthread_once(&scratch_once, create_scratch_key);
    if (!has_scratch_key) return NULL;
    if (!pthread_getspecific(scratch_key)) pthread_setspecific(scratch_key, calloc(1, sizeof(Scratch)));
    return pthread_getspecific(scratch_key);
}

float *scratch(Lane lane, isize floats) {
    Scratch *own = own_scratch();
    if (own && (!own->data[lane] || own->floats[lane] < floats)) {
        free(own->data[lane]);
        own->data[lane] = aligned_alloc(64, round_up(4 * floats + 1, 64));
        own->floats[lane] = floats;
    }
    if (own && own->data[lane]) return own->data[lane];
    failed_allocations++;
    return NULL;
}

/* Returns whether there was enough memory. */
EXPORT int run_steps(const char *steps, isize bytes, isize threads) {
    isize failed_before = failed_allocations;
    set_thread_count(threads);
    for (const char *end = steps + bytes; steps < end;) {
        const Step *step = (const Step *)steps;
        step->kernel(step + 1);
        steps += sizeof(Step) + step->bytes;
    }
    return failed_allocations == failed_before;
}
