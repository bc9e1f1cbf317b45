/* Creates instances, checks the inputs of a run, and manages memory. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "kernels.h"

_Static_assert(sizeof(Context) <= IRC_CONTEXT_BYTES - IRC_ALIGNMENT, "an instance must fit its place in an arena");

static char *aligned(void *address) { return (char *)address + -(uintptr_t)address % IRC_ALIGNMENT; }

/* A block takes this many times what it needs. Untouched pages cost nothing, and growing then stays rare. */
#ifndef IRC_GROWTH
#define IRC_GROWTH 2
#endif

/* Faulting in a large block page by page can take longer than computing what it holds. */
static void prefer_huge_pages(char *raw, size_t bytes) {
#ifdef MADV_HUGEPAGE
    enum { TWO_HUGE_PAGES = 1 << 22 };
    size_t lead = (uintptr_t)raw % (size_t)sysconf(_SC_PAGESIZE); /* all of a mapping, or realloc could not move it */
    if (bytes >= TWO_HUGE_PAGES) madvise(raw - lead, lead + bytes, MADV_HUGEPAGE);
#endif
    (void)raw, (void)bytes;
}

bool irc_grow(Block *block, uint64_t bytes, bool with_spare) {
    if (block->data && bytes <= block->capacity) return true;
    if (bytes > PTRDIFF_MAX / IRC_GROWTH - IRC_ALIGNMENT) return false;
    size_t capacity = (size_t)bytes * (with_spare ? IRC_GROWTH : 1),
           shift = block->raw ? (size_t)(block->data - block->raw) : 0;
    char *raw = realloc(block->raw, capacity + IRC_ALIGNMENT);
    if (!raw) return with_spare && irc_grow(block, bytes, false);
    prefer_huge_pages(raw, capacity + IRC_ALIGNMENT);
    if (aligned(raw) != raw + shift) memmove(aligned(raw), raw + shift, block->capacity);
    *block = (Block){aligned(raw), raw, capacity};
    return true;
}

Status irc_reserve(Context *c, int slot, isize count, size_t item_size, const char *where) {
    if (count < 0) return irc_fail(c, IRC_BAD_SIZE, where, "a size is negative or too large");
    if (irc_grow(&c->slots[slot], (uint64_t)count * item_size, true)) return IRC_OK;
    return irc_fail(c, IRC_NO_MEMORY, where, irc_describe(IRC_NO_MEMORY));
}

void *irc_release(Context *c, const void *output, size_t bytes) {
    for (Block *block = c->slots; block < c->slots + irc_library.slot_count; block++) {
        if (block->data != output || bytes < block->capacity / (2 * IRC_GROWTH)) continue;
        char *raw = block->raw;
        *block = (Block){0};
        return raw;
    }
    return NULL;
}

void irc_free(void *memory) { free(memory); }

float *irc_scratch(Worker *worker, isize floats) {
    Block *block = &worker->scratch;
    uint64_t bytes = (uint64_t)floats * sizeof(float);
    if (worker->context->is_in_arena ? bytes <= block->capacity : irc_grow(block, bytes, true))
        return (float *)block->data;
    worker->context->lacks_memory = true;
    return NULL;
}

static Status initialize(Context *c, const void *weights) {
    *c = (Context){.caller = {.context = c}, .kernels = irc_choose_kernels(), .weights = weights, .threads = 1};
    c->abilities = irc_abilities();
    return c->kernels ? IRC_OK : IRC_BAD_PROCESSOR;
}

Status irc_create(Context **context, const void *weights, int threads) {
    *context = NULL;
    if (threads < 1) return IRC_BAD_ARGUMENT;
    Context *c = malloc(sizeof *c);
    if (!c) return IRC_NO_MEMORY;
    Status status = initialize(c, weights);
    c->slots = calloc((size_t)irc_library.slot_count + 1, sizeof *c->slots);
    if (!status && !(c->slots && irc_grow(&c->arena, irc_library.arena_bytes, false))) status = IRC_NO_MEMORY;
    if (status) {
        irc_destroy(c);
        return status;
    }
    irc_start_threads(c, threads);
    *context = c;
    return IRC_OK;
}

Status irc_create_in(Context **context, const void *weights, void *arena, size_t size) {
    *context = NULL;
    if (!arena || irc_library.slot_count) return IRC_BAD_ARGUMENT;
    size_t needed = irc_library.arena_bytes + irc_library.scratch_bytes + irc_library.state.arena_bytes;
    if (size < IRC_CONTEXT_BYTES + needed) return IRC_NO_MEMORY;
    Context *c = (Context *)aligned(arena);
    Status status = initialize(c, weights);
    c->is_in_arena = true;
    c->arena = (Block){(char *)c + IRC_CONTEXT_BYTES - IRC_ALIGNMENT, NULL, irc_library.arena_bytes};
    c->caller.scratch = (Block){c->arena.data + c->arena.capacity, NULL, irc_library.scratch_bytes};
    if (!status) *context = c;
    return status;
}

void irc_destroy(Context *c) {
    if (!c || c->is_in_arena) return;
    irc_stop_threads(c);
    for (int slot = 0; c->slots && slot < irc_library.slot_count; slot++) free(c->slots[slot].raw);
    for (int state = 0; c->held && state < irc_library.state.count; state++) free(c->held[state].block.raw);
    free(c->held);
    free(c->journal.raw);
    free(c->slots);
    free(c->arena.raw);
    free(c->caller.scratch.raw);
    free(c);
}

const char *irc_describe(Status status) {
    switch (status) {
    case IRC_OK: return "no error";
    case IRC_BAD_ARGUMENT: return "an argument is invalid";
    case IRC_BAD_SIZE: return "the model cannot take these sizes or values";
    case IRC_BAD_INDEX: return "an index is out of range";
    case IRC_NO_MEMORY: return "there is not enough memory";
    case IRC_BAD_WEIGHTS: return "the weights are missing, damaged or from another model";
    case IRC_BAD_PROCESSOR: return "the library holds no kernels for this processor";
    }
    return "unknown error";
}

/* Without printf, which would be most of a small firmware. */
static void append(Context *c, const char *text, size_t most) {
    size_t used = strlen(c->message), count = strlen(text), room = sizeof c->message - 1 - used;
    if (count > most) text += count - most, count = most; /* the last parts of a scoped name tell the most */
    if (count > room) count = room;
    memcpy(c->message + used, text, count);
    c->message[used + count] = 0;
}

Status irc_fail(Context *c, Status status, const char *where, const char *problem) {
    c->message[0] = 0;
    append(c, where, sizeof c->message / 3);
    append(c, *where ? ": " : "", SIZE_MAX);
    append(c, problem, SIZE_MAX);
    return status;
}

const char *irc_message(const Context *c) { return c->message; }
const char *irc_isa(const Context *c) { return c->kernels->isa; }

static bool holds(const Block *block, const void *address) {
    return (uintptr_t)address - (uintptr_t)block->data < block->capacity;
}

/* The size that the first input with this dynamic size gives it. */
static isize first_given(const Program *program, const isize *shapes, isize dynamic) {
    for (const Port *port = program->inputs;; shapes += port++->rank)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->shape[axis] == dynamic) return shapes[axis];
}

static const char *input_fault(const Context *c, const void *data, const Port *port, const isize *shape) {
    bool is_own = holds(&c->arena, data), has_default_shape = port->default_shape;
    for (int slot = 0; slot < irc_library.slot_count; slot++) is_own |= holds(&c->slots[slot], data);
    for (int axis = 0; has_default_shape && axis < port->rank; axis++)
        has_default_shape = shape[axis] == port->default_shape[axis];
    if (element_count(port->rank, shape) == 0) return NULL;
    if (!data && !port->default_shape) return "the input is null";
    if (!data && !has_default_shape) return "the input is null, and its default has other sizes";
    if ((uintptr_t)data % (unsigned)port->item_size) return "the input is not aligned to its elements";
    return is_own ? "the input is an output of this instance, which the run would overwrite; pass a copy" : NULL;
}

Status irc_run(Context *c, int index, const void *const *inputs, const isize *input_shapes, const void **outputs,
               isize *output_shapes) {
    const Program *program = &irc_library.programs[index];
    const isize *shape = input_shapes;
    c->message[0] = 0, c->lacks_memory = false;
    for (int input = 0; input < program->input_count; input++) {
        const Port *port = &program->inputs[input];
        if (element_count(port->rank, shape) < 0)
            return irc_fail(c, IRC_BAD_SIZE, port->name, "a size is negative or too large");
        for (int axis = 0; axis < port->rank; axis++) {
            isize declared = port->shape[axis];
            if (shape[axis] != (declared < 0 ? first_given(program, input_shapes, declared) : declared))
                return irc_fail(c, IRC_BAD_SIZE, port->name, "the shape does not fit the model or the other inputs");
        }
        const char *fault = input_fault(c, inputs[input], port, shape);
        if (fault) return irc_fail(c, IRC_BAD_ARGUMENT, port->name, fault);
        shape += port->rank;
    }
    irc_resume_threads(c);
    Status status = program->forward(c, &(Frame){inputs, input_shapes, outputs, output_shapes});
    return c->lacks_memory ? irc_fail(c, IRC_NO_MEMORY, "", irc_describe(IRC_NO_MEMORY)) : status;
}

/* Fletcher's two sums over 32-bit words, which run at the speed of memory. */
Status irc_check_weights(const void *data, size_t size) {
    if (size != irc_library.weight_bytes || (size && !data)) return IRC_BAD_WEIGHTS;
    if ((uintptr_t)data % sizeof(uint64_t)) return IRC_BAD_ARGUMENT;
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)data + at, sizeof word);
        sum += word, sum_of_sums += sum;
    }
    const uint64_t *expected = irc_library.weight_checksum;
    return sum == expected[0] && sum_of_sums == expected[1] ? IRC_OK : IRC_BAD_WEIGHTS;
}
