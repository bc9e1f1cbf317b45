/* An instance's thread pool. Pieces of work are claimed, never assigned, so a worker without a core holds nobody up. */
#define _DEFAULT_SOURCE
#include "context.h"

#if IRC_THREADS
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THREADS = 256,        /* more than one layer can keep busy */
    PIECES_PER_THREAD = 8,    /* more would even out a slow thread better, but each piece must be claimed */
    SPIN_NANOSECONDS = 300000 /* longer than the serial steps between two layers */
};

typedef struct {
    Worker worker;
    Pool *pool;
    pthread_t thread;
} Helper;

struct Pool {
    Work *work;
    const void *job;
    isize count, pieces;
    bool is_busy;
    pid_t process;
    int wanted, started;
    Helper *helpers;
    atomic_int unfinished, sleepers;
    atomic_bool is_stopping;
    /* The unclaimed pieces, as `first << 16 | end`. The caller takes from the front and helpers from the back,
       so that each tends to read what it wrote in the step before. */
    _Alignas(IRC_ALIGNMENT) _Atomic uint32_t unclaimed;
    _Alignas(IRC_ALIGNMENT) pthread_mutex_t lock;
    pthread_cond_t wake;
};

static bool any_piece(uint32_t unclaimed) { return unclaimed >> 16 < (unclaimed & 0xffff); }
static bool has_news(Pool *pool) { return any_piece(pool->unclaimed) || pool->is_stopping; }

static void work_on_pieces(Pool *pool, Worker *worker, bool from_front) {
    for (uint32_t seen = pool->unclaimed; any_piece(seen); seen = pool->unclaimed) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &seen, from_front ? seen + 0x10000 : seen - 1)) continue;
        /* The job is read only now: it cannot change while a claimed piece is unfinished. */
        isize piece = from_front ? seen >> 16 : (seen & 0xffff) - 1;
        pool->work(worker, pool->job, pool->count * piece / pool->pieces, pool->count * (piece + 1) / pool->pieces);
        pool->unfinished--;
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Spins briefly, and then gives way to any thread that needs the core. */
static void pause_turn(isize turn) {
    if (turn % 256 == 255) sched_yield();
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void *serve(void *argument) {
    Helper *helper = argument;
    for (Pool *pool = helper->pool; !pool->is_stopping; work_on_pieces(pool, &helper->worker, false)) {
        int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
        for (isize turn = 0; !has_news(pool) && (turn % 64 || nanoseconds() < deadline); turn++) pause_turn(turn);
        if (has_news(pool)) continue;
        pthread_mutex_lock(&pool->lock);
        pool->sleepers++;
        while (!has_news(pool)) pthread_cond_wait(&pool->wake, &pool->lock);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->lock);
    }
    return NULL;
}

static void wake_helpers(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void spawn_helpers(Context *c) {
    Pool *pool = c->pool;
    pool->process = getpid(), pool->sleepers = 0;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (pool->started = 0; pool->started < pool->wanted; pool->started++) {
        Helper *helper = &pool->helpers[pool->started];
        helper->worker.context = c, helper->pool = pool;
        if (pthread_create(&helper->thread, NULL, serve, helper)) break;
    }
    c->threads = pool->started + 1;
}

/* Threads only add speed, so an instance does with as many as it can get. */
void irc_start_threads(Context *c, int threads) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (threads > cores) threads = (int)cores;
    if (threads > MAX_THREADS) threads = MAX_THREADS;
    if (threads < 2) return;
    Pool *pool = aligned_alloc(IRC_ALIGNMENT, sizeof *pool);
    Helper *helpers = calloc((size_t)threads - 1, sizeof *helpers);
    if (!pool || !helpers) {
        free(pool), free(helpers);
        return;
    }
    memset(pool, 0, sizeof *pool);
    pool->wanted = threads - 1, pool->helpers = helpers, c->pool = pool;
    spawn_helpers(c);
}

/* A forked child has none of the helpers. */
void irc_resume_threads(Context *c) {
    if (c->pool && c->pool->process != getpid()) spawn_helpers(c);
}

void irc_stop_threads(Context *c) {
    Pool *pool = c->pool;
    if (!pool) return;
    if (pool->process == getpid()) {
        pool->is_stopping = true;
        wake_helpers(pool);
        for (int index = 0; index < pool->started; index++) pthread_join(pool->helpers[index].thread, NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    for (int index = 0; index < pool->wanted; index++) free(pool->helpers[index].worker.scratch.raw);
    free(pool->helpers);
    free(pool);
}

void irc_parallel(Worker *worker, Work *work, const void *job, isize count, isize cost) {
    Pool *pool = worker->context->pool;
    isize pieces = worker->context->threads * PIECES_PER_THREAD;
    if (pieces > count) pieces = count;
    if (pieces > cost / CYCLES_PER_PIECE) pieces = cost / CYCLES_PER_PIECE;
    if (!pool || pieces < 2 || pool->is_busy) {
        if (count) work(worker, job, 0, count);
        return;
    }
    pool->is_busy = true;
    pool->work = work, pool->job = job, pool->count = count, pool->pieces = pieces;
    pool->unfinished = (int)pieces;
    pool->unclaimed = (uint32_t)pieces;
    if (pool->sleepers) wake_helpers(pool);
    work_on_pieces(pool, worker, true);
    for (isize turn = 0; pool->unfinished; turn++) pause_turn(turn);
    pool->is_busy = false;
}

#else

void irc_start_threads(Context *c, int threads) { (void)c, (void)threads; }
void irc_resume_threads(Context *c) { (void)c; }
void irc_stop_threads(Context *c) { (void)c; }

void irc_parallel(Worker *worker, Work *work, const void *job, isize count, isize cost) {
    (void)cost;
    if (count) work(worker, job, 0, count);
}

#endif
