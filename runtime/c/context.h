/* What generated code and kernels share: an instance of a model, with its memory and threads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config.h"

#ifndef IRC_THREADS
#if defined(__unix__) || defined(__APPLE__)
#define IRC_THREADS 1
#else
#define IRC_THREADS 0
#endif
#endif

/* Every external symbol takes the model's name, so that two models link into one program. */
#define IRC_PASTE(prefix, name) prefix##_irc_##name
#define IRC_EXPAND(prefix, name) IRC_PASTE(prefix, name)
#define IRC_NAME(name) IRC_EXPAND(IRC_PREFIX, name)

#define irc_library IRC_NAME(library)
#define irc_create IRC_NAME(create)
#define irc_create_in IRC_NAME(create_in)
#define irc_destroy IRC_NAME(destroy)
#define irc_run IRC_NAME(run)
#define irc_message IRC_NAME(message)
#define irc_isa IRC_NAME(isa)
#define irc_describe IRC_NAME(describe)
#define irc_fail IRC_NAME(fail)
#define irc_reserve IRC_NAME(reserve)
#define irc_grow IRC_NAME(grow)
#define irc_release IRC_NAME(release)
#define irc_free IRC_NAME(free)
#define irc_step IRC_NAME(step)
#define irc_reset IRC_NAME(reset)
#define irc_state_bytes IRC_NAME(state_bytes)
#define irc_save_state IRC_NAME(save_state)
#define irc_load_state IRC_NAME(load_state)
#define irc_remember IRC_NAME(remember)
#define irc_clear_journal IRC_NAME(clear_journal)
#define irc_undo IRC_NAME(undo)
#define irc_scratch IRC_NAME(scratch)
#define irc_parallel IRC_NAME(parallel)
#define irc_start_threads IRC_NAME(start_threads)
#define irc_resume_threads IRC_NAME(resume_threads)
#define irc_stop_threads IRC_NAME(stop_threads)
#define irc_choose_kernels IRC_NAME(choose_kernels)
#define irc_abilities IRC_NAME(abilities)
#define irc_check_weights IRC_NAME(check_weights)
#define irc_map_file IRC_NAME(map_file)
#define irc_unmap_file IRC_NAME(unmap_file)

#define IRC_EXPORT __attribute__((visibility("default")))

typedef int64_t isize;

/* The model's header has the same codes under its own names. */
typedef enum {
    IRC_OK,
    IRC_BAD_ARGUMENT,
    IRC_BAD_SIZE,
    IRC_BAD_INDEX,
    IRC_NO_MEMORY,
    IRC_BAD_WEIGHTS,
    IRC_BAD_PROCESSOR
} Status;

enum {
    IRC_ALIGNMENT = 64,
    IRC_CONTEXT_BYTES = 1024, /* the room for the instance itself in a caller's arena */
    IRC_HELD_BYTES = 128,     /* and that for the record of each state */
    IRC_STATE_RANK = 12
};
#define IRC_MAX_SIZE INT64_C(0x7fffffff)
#define IRC_MAX_ELEMENTS (INT64_C(1) << 40)

/* An input or output. A size below zero is dynamic, and inputs must agree on those with the same number. */
typedef struct {
    const char *name;
    char kind; /* of the elements, as in NumPy: b, i, u or f */
    int item_size, rank;
    const isize *shape;
    const isize *default_shape; /* null unless the input may be left out */
} Port;

typedef struct Context Context;
typedef struct Kernels Kernels;
typedef struct Pool Pool;

/* The tensors of one run. The shapes of all inputs lie end to end, and so do those of the outputs. */
typedef struct {
    const void *const *inputs;
    const isize *input_shapes;
    const void **outputs;
    isize *output_shapes;
} Frame;

typedef struct {
    Status (*forward)(Context *c, const Frame *frame);
    int input_count, output_count;
    const Port *inputs, *outputs;
} Program;

typedef struct {
    const isize *first_shape; /* a size below zero is the caller's at place `-1 - size` among the inputs' shapes */
    uint32_t steady_axes;     /* a bit for each axis whose size no run may change */
    int cache, axis;          /* the cache that it belongs to and grows along; -1 if an output replaces it */
} StateSpec;

/* After the caller's inputs, the first program takes the states and then an extent for each cache. That has no data,
   and the shape [length, growth, 0]. The states that are replaced come first, and are its last outputs. */
typedef struct {
    int count, replaced_count, cache_count;
    const StateSpec *specs;
    void (*count_growths)(const isize *input_shapes, isize *growths);
    uint64_t tag;       /* tells its saved states from other models' */
    size_t arena_bytes; /* for all states, if their sizes are static */
} StateTable;

typedef struct {
    const Program *programs;
    StateTable state;
    size_t arena_bytes;           /* for the buffers of static size */
    size_t scratch_bytes;         /* what kernels ask for, if all sizes are static */
    int slot_count;               /* of blocks for the other buffers */
    const void *embedded_weights; /* null if they are in a file */
    size_t weight_bytes;
    uint64_t weight_checksum[2];
} Library;

extern const Library irc_library;

/* Memory that grows. `raw` is null where it belongs to the caller. */
typedef struct {
    char *data, *raw;
    size_t capacity;
} Block;

/* A state. A cache's entries lie as if its growing axis had the size `capacity`. */
typedef struct {
    Block block;
    isize capacity, shape[IRC_STATE_RANK];
} Held;

/* One thread's view of an instance. */
typedef struct {
    Context *context;
    Block scratch;
} Worker;

/* What sets apart processors that run the same kernels. */
typedef struct {
    bool has_bfloat16;
    bool widens_freely; /* its conversions take no time from its multipliers */
} Abilities;

struct Context {
    Worker caller;
    const Kernels *kernels;
    const void *weights;
    Block arena, *slots;
    Held *held;
    Block journal; /* what this run has overwritten in the state */
    size_t journal_bytes;
    bool has_state;
    Pool *pool;
    isize threads;
    Abilities abilities;
    bool is_in_arena;
    volatile bool lacks_memory; /* set by a kernel that got no scratch memory, and so did nothing */
    uint64_t random_state;
    char message[400];
};

IRC_EXPORT Status irc_create(Context **context, const void *weights, int threads);
Status irc_create_in(Context **context, const void *weights, void *arena, size_t size);
IRC_EXPORT void irc_destroy(Context *c);
IRC_EXPORT Status irc_run(Context *c, int program, const void *const *inputs, const isize *input_shapes,
                          const void **outputs, isize *output_shapes);
IRC_EXPORT const char *irc_message(const Context *c);
IRC_EXPORT const char *irc_isa(const Context *c);
IRC_EXPORT const char *irc_describe(Status status);

/* Hands over the memory of a large output, for `irc_free`, so that it need not be copied. Null if it cannot. */
IRC_EXPORT void *irc_release(Context *c, const void *output, size_t bytes);
IRC_EXPORT void irc_free(void *memory);

/* Runs the first program with the instance's state, and with the inputs and outputs that these two count. */
Status irc_step(Context *c, const void *const *inputs, const isize *input_shapes, const void **outputs,
                isize *output_shapes);
static inline int irc_given_count(void) {
    return irc_library.programs->input_count - irc_library.state.count - irc_library.state.cache_count;
}
static inline int irc_result_count(void) {
    return irc_library.programs->output_count - irc_library.state.replaced_count;
}

void irc_reset(Context *c);
size_t irc_state_bytes(const Context *c);
Status irc_save_state(Context *c, void *buffer, size_t size);
Status irc_load_state(Context *c, const void *buffer, size_t size);

/* Notes bytes of the state that are about to change. If there is no memory for that, the run will report it. */
bool irc_remember(Context *c, void *place, size_t bytes);
IRC_EXPORT void irc_clear_journal(Context *c);
IRC_EXPORT void irc_undo(Context *c);

Status irc_check_weights(const void *data, size_t size);
Status irc_map_file(const char *path, const void **data, size_t *size);
void irc_unmap_file(const void *data, size_t size);

/* The kernels for the widest instruction set that the processor has, or null. */
IRC_EXPORT const Kernels *irc_choose_kernels(void);
Abilities irc_abilities(void);

/* Keeps "where: problem" as the run's message, and returns the status. */
Status irc_fail(Context *c, Status status, const char *where, const char *problem);

/* Gives a block room for this many bytes, and keeps what it holds. */
bool irc_grow(Block *block, uint64_t bytes, bool with_spare);

/* Gives a slot room for `count` elements, and keeps what it holds. A count of -1 stands for an invalid shape. */
Status irc_reserve(Context *c, int slot, isize count, size_t item_size, const char *where);

/* Memory that is this thread's until it asks again. If there is none, the run will report that. */
float *irc_scratch(Worker *worker, isize floats);

typedef void Work(Worker *worker, const void *job, isize begin, isize end);
enum { CYCLES_PER_PIECE = 8000 }; /* the least that is worth handing to another thread */

/* Calls `work` on ranges that cover `count` items. Threads share them if `cost`, in cycles, repays that. */
void irc_parallel(Worker *worker, Work *work, const void *job, isize count, isize cost);
void irc_start_threads(Context *c, int threads);
void irc_resume_threads(Context *c);
void irc_stop_threads(Context *c);

/* How many elements a shape has, or -1 if a size is negative or past the limits. */
static inline isize element_count(int rank, const isize *shape) {
    isize room = 1;
    bool is_empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || shape[axis] > IRC_MAX_SIZE) return -1;
        /* Strides are products of sizes too, so an empty axis excuses none of the others. */
        is_empty |= shape[axis] == 0;
        if (shape[axis] && (__builtin_mul_overflow(room, shape[axis], &room) || room > IRC_MAX_ELEMENTS)) return -1;
    }
    return is_empty ? 0 : room;
}
