/* A small thread pool. Pieces of work are claimed, never assigned, so a worker without a core holds nobody up. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "steps.h"

enum { PIECES_PER_THREAD = 8, SPIN_NANOSECONDS = 300000 };

static struct {
    atomic_bool taken; /* by one caller at a time; the others work alone */
    Work *work;
    const void *record;
    isize count, pieces, workers;
    _Atomic isize wanted, unfinished, sleepers;
    /* The unclaimed pieces, as `first << 16 | end`. The caller takes from the front and workers from the back,
       so that each tends to read what it wrote in the step before. */
    _Alignas(64) _Atomic uint32_t unclaimed;
    _Alignas(64) pthread_mutex_t lock;
    pthread_cond_t wake;
} pool;

static pthread_once_t pool_once = PTHREAD_ONCE_INIT;
static _Thread_local isize allowed_threads = 1;
static isize cores;

/* Also runs in a forked child, which has none of the workers. */
static void reset_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

static void create_pool(void) {
    cores = sysconf(_SC_NPROCESSORS_ONLN);
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

isize thread_count(void) { return allowed_threads; }

void set_thread_count(isize count) {
    pthread_once(&pool_once, create_pool);
    allowed_threads = least(count, cores > 0 ? least(cores, 256) : 1);
}

INLINE bool any_piece(uint32_t unclaimed) { return unclaimed >> 16 < (unclaimed & 0xffff); }

static void work_on_pieces(bool from_front) {
    for (uint32_t seen = pool.unclaimed; any_piece(seen); seen = pool.unclaimed) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed, &seen, from_front ? seen + 0x10000 : seen - 1)) continue;
        /* The job is read only now: it cannot change while a claimed piece is unfinished. */
        isize piece = from_front ? seen >> 16 : (seen & 0xffff) - 1;
        pool.work(pool.record, pool.count * piece / pool.pieces, pool.count * (piece + 1) / pool.pieces);
        pool.unfinished--;
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool has_work(isize worker) { return worker < pool.wanted && any_piece(pool.unclaimed); }

/* Spins briefly, and then gives way to any thread that needs the core. */
INLINE void pause_turn(isize turn) {
    if (turn % 256 == 255) sched_yield();
#ifdef X86
    _mm_pause();
#endif
}

static void *serve(void *number) {
    for (isize worker = (intptr_t)number;; work_on_pieces(false)) {
        int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
        for (isize turn = 0; !has_work(worker) && (turn % 64 || nanoseconds() < deadline); turn++) pause_turn(turn);
        if (has_work(worker)) continue;
        pthread_mutex_lock(&pool.lock);
        pool.sleepers++;
        while (!has_work(worker)) pthread_cond_wait(&pool.wake, &pool.lock);
        pool.sleepers--;
        pthread_mutex_unlock(&pool.lock);
    }
    return NULL;
}

void parallel(Work *work, const void *record, isize count, isize cost) {
    isize threads = allowed_threads, pieces = least(least(count, threads * PIECES_PER_THREAD), cost / CYCLES_PER_PIECE);
    if (threads < 2 || pieces < 2 || atomic_exchange(&pool.taken, true)) {
        if (count) work(record, 0, count);
        return;
    }
    for (pthread_t thread; pool.workers < threads - 1; pool.workers++) {
        if (pthread_create(&thread, NULL, serve, (void *)(intptr_t)pool.workers)) break;
        pthread_detach(thread);
    }
    pool.work = work, pool.record = record, pool.count = count, pool.pieces = pieces;
    pool.wanted = threads - 1;
    pool.unfinished = pieces;
    pool.unclaimed = pieces;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    work_on_pieces(true);
    for (isize turn = 0; pool.unfinished; turn++) pause_turn(turn);
    pool.taken = false;
}
