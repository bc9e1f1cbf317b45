/* Keeps a model's state between runs, and undoes what a failed run wrote to it. */
#include <stdlib.h>
#include <string.h>

#include "context.h"

_Static_assert(sizeof(Held) <= IRC_HELD_BYTES, "a state must fit its place in an arena");

/* A cache grows by half, so that moving it costs little per entry, and by this many more, so that a short one rests. */
enum { SPARE_ENTRIES = 64 };

/* In the journal it follows the bytes that it describes, so that the journal reads backward. */
typedef struct {
    void *place;
    size_t bytes;
} Entry;

bool irc_remember(Context *c, void *place, size_t bytes) {
    size_t used = c->journal_bytes;
    if (!irc_grow(&c->journal, used + bytes + sizeof(Entry), true)) return !(c->lacks_memory = true);
    memcpy(c->journal.data + used, place, bytes);
    memcpy(c->journal.data + used + bytes, &(Entry){place, bytes}, sizeof(Entry));
    c->journal_bytes += bytes + sizeof(Entry);
    return true;
}

void irc_clear_journal(Context *c) { c->journal_bytes = 0; }

void irc_undo(Context *c) {
    for (Entry entry; c->journal_bytes;) {
        memcpy(&entry, c->journal.data + (c->journal_bytes -= sizeof entry), sizeof entry);
        memcpy(entry.place, c->journal.data + (c->journal_bytes -= entry.bytes), entry.bytes);
    }
}

static const Port *port_of(int state) { return &irc_library.programs->inputs[irc_given_count() + state]; }

static size_t bytes_of(const Port *port, const isize *shape, int from, int to) {
    return (size_t)element_count(to - from, shape + from) * (size_t)(to == port->rank ? port->item_size : 1);
}

static size_t whole_bytes(const Port *port, const isize *shape) { return bytes_of(port, shape, 0, port->rank); }

static int sum_of_ranks(const Port *ports, int count) {
    int sum = 0;
    while (count--) sum += ports[count].rank;
    return sum;
}

static Status lack_of_memory(Context *c) { return irc_fail(c, IRC_NO_MEMORY, "", irc_describe(IRC_NO_MEMORY)); }

static bool prepare(Context *c) {
    int count = irc_library.state.count;
    if (c->held) return true;
    if (!c->is_in_arena) return (c->held = calloc((size_t)count + 1, sizeof *c->held));
    char *room = c->caller.scratch.data + c->caller.scratch.capacity;
    c->held = (Held *)room, room += count * IRC_HELD_BYTES;
    for (int state = 0; state < count; state++) {
        size_t bytes = whole_bytes(port_of(state), port_of(state)->shape);
        c->held[state] = (Held){.block = {room, NULL, bytes}};
        room += bytes + -bytes % IRC_ALIGNMENT;
    }
    return true;
}

static void set_shape(Held *held, int state, const void *shape) {
    const StateSpec *spec = &irc_library.state.specs[state];
    memcpy(held->shape, shape, sizeof *held->shape * (size_t)port_of(state)->rank);
    held->capacity = spec->cache < 0 ? 0 : held->shape[spec->axis];
}

static Status start(Context *c, const isize *given_shapes) {
    for (int state = 0; state < irc_library.state.count; state++) {
        const Port *port = port_of(state);
        const isize *first = irc_library.state.specs[state].first_shape;
        isize shape[IRC_STATE_RANK] = {0};
        for (int axis = 0; axis < port->rank; axis++)
            shape[axis] = first[axis] < 0 ? given_shapes[-1 - first[axis]] : first[axis];
        if (element_count(port->rank, shape) < 0)
            return irc_fail(c, IRC_BAD_SIZE, port->name, "a size is negative or too large");
        if (!irc_grow(&c->held[state].block, whole_bytes(port, shape), false)) return lack_of_memory(c);
        memset(c->held[state].block.data, 0, whole_bytes(port, shape));
        set_shape(&c->held[state], state, shape);
    }
    return IRC_OK;
}

/* Moves the runs of entries apart, from the last to the first. */
static bool set_capacity(Held *held, const Port *port, int axis, isize capacity) {
    isize shape[IRC_STATE_RANK];
    memcpy(shape, held->shape, sizeof shape), shape[axis] = capacity;
    if (element_count(port->rank, shape) < 0 || !irc_grow(&held->block, whole_bytes(port, shape), false)) return false;
    size_t entry = bytes_of(port, shape, axis + 1, port->rank);
    for (size_t run = bytes_of(port, shape, 0, axis); run-- > 1;) {
        char *to = held->block.data + run * (size_t)capacity * entry;
        memmove(to, held->block.data + run * (size_t)held->capacity * entry, (size_t)held->shape[axis] * entry);
    }
    held->capacity = capacity;
    return true;
}

/* The states of one cache share a capacity. Should memory run out between them, the next run evens it out. */
static Status make_room(Context *c, int cache, isize growth) {
    const StateTable *table = &irc_library.state;
    isize capacity = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int state = 0; state < table->count; state++) {
            if (table->specs[state].cache != cache) continue;
            Held *held = &c->held[state];
            int axis = table->specs[state].axis;
            if (growth < 0 || growth > IRC_MAX_SIZE)
                return irc_fail(c, IRC_BAD_SIZE, port_of(state)->name, "a size is negative or too large");
            isize length = held->shape[axis] + growth;
            isize wanted = length > held->capacity ? length + length / 2 + SPARE_ENTRIES : held->capacity;
            if (pass == 0 && wanted > capacity) capacity = wanted;
            if (pass == 1 && held->capacity != capacity && !set_capacity(held, port_of(state), axis, capacity))
                return lack_of_memory(c);
        }
    }
    return IRC_OK;
}

/* Lists the states and the extents of the caches, as the program takes them after the caller's inputs. */
static void list_hidden(const Context *c, const isize *growths, const void **inputs, isize *shape) {
    const StateTable *table = &irc_library.state;
    isize *extents = shape + sum_of_ranks(port_of(0), table->count);
    for (int state = 0; state < table->count; shape += port_of(state++)->rank) {
        const StateSpec *spec = &table->specs[state];
        const Held *held = &c->held[state];
        inputs[state] = !c->has_state && port_of(state)->default_shape ? NULL : held->block.data;
        memcpy(shape, held->shape, sizeof *shape * (size_t)port_of(state)->rank);
        if (spec->cache < 0) continue;
        shape[spec->axis] = held->capacity;
        inputs[table->count + spec->cache] = NULL;
        memcpy(extents + 3 * spec->cache, (isize[]){held->shape[spec->axis], growths[spec->cache], 0},
               sizeof(isize[3]));
    }
}

/* Whatever can fail comes first. */
static Status commit(Context *c, const isize *growths, const void **outputs, const isize *shapes) {
    const StateTable *table = &irc_library.state;
    const isize *shape = shapes;
    for (int state = 0; state < table->replaced_count; shape += port_of(state++)->rank) {
        const Port *port = port_of(state);
        for (int axis = 0; axis < port->rank; axis++)
            if (table->specs[state].steady_axes >> axis & 1 && shape[axis] != c->held[state].shape[axis])
                return irc_fail(c, IRC_BAD_SIZE, port->name, "the state would change its shape; reset the model");
        if (!irc_grow(&c->held[state].block, whole_bytes(port, shape), true)) return lack_of_memory(c);
    }
    shape = shapes;
    for (int state = 0; state < table->count; state++) {
        const StateSpec *spec = &table->specs[state];
        if (spec->cache >= 0) {
            c->held[state].shape[spec->axis] += growths[spec->cache];
            continue;
        }
        memcpy(c->held[state].block.data, outputs[state], whole_bytes(port_of(state), shape));
        set_shape(&c->held[state], state, shape);
        shape += port_of(state)->rank;
    }
    c->has_state = true;
    return IRC_OK;
}

Status irc_step(Context *c, const void *const *given, const isize *given_shapes, const void **results,
                isize *result_shapes) {
    const StateTable *table = &irc_library.state;
    const Program *program = irc_library.programs;
    if (!table->count) return irc_run(c, 0, given, given_shapes, results, result_shapes);
    int given_count = irc_given_count(), given_sizes = sum_of_ranks(program->inputs, given_count);
    int result_count = irc_result_count(), result_sizes = sum_of_ranks(program->outputs, result_count);
    const void *inputs[program->input_count], *outputs[program->output_count + 1];
    isize input_shapes[sum_of_ranks(program->inputs, program->input_count) + 1], growths[table->cache_count + 1];
    isize output_shapes[sum_of_ranks(program->outputs, program->output_count) + 1];
    memcpy(inputs, given, sizeof *given * (size_t)given_count);
    memcpy(input_shapes, given_shapes, sizeof *given_shapes * (size_t)given_sizes);
    memset(growths, 0, sizeof growths);

    Status status = !prepare(c) ? lack_of_memory(c) : c->has_state ? IRC_OK : start(c, given_shapes);
    if (status) return status;
    if (table->cache_count) {
        list_hidden(c, growths, inputs + given_count, input_shapes + given_sizes);
        table->count_growths(input_shapes, growths);
    }
    for (int cache = 0; cache < table->cache_count; cache++)
        if ((status = make_room(c, cache, growths[cache]))) return status;
    list_hidden(c, growths, inputs + given_count, input_shapes + given_sizes);

    irc_clear_journal(c);
    status = irc_run(c, 0, inputs, input_shapes, outputs, output_shapes);
    if (status || (status = commit(c, growths, outputs + result_count, output_shapes + result_sizes))) {
        irc_undo(c);
        return status;
    }
    memcpy(results, outputs, sizeof *results * (size_t)result_count);
    memcpy(result_shapes, output_shapes, sizeof *result_shapes * (size_t)result_sizes);
    return IRC_OK;
}

void irc_reset(Context *c) { c->has_state = false; }

/* A saved state is the table's tag and then, unless no run has been made, each state's sizes and dense elements. */
size_t irc_state_bytes(const Context *c) {
    size_t bytes = sizeof irc_library.state.tag;
    for (int state = 0; c->has_state && state < irc_library.state.count; state++)
        bytes += sizeof(isize) * (size_t)port_of(state)->rank + whole_bytes(port_of(state), c->held[state].shape);
    return bytes;
}

static char *put(char *to, const void *from, size_t bytes) { return (char *)memcpy(to, from, bytes) + bytes; }

Status irc_save_state(Context *c, void *buffer, size_t size) {
    if (!buffer || size < irc_state_bytes(c)) return irc_fail(c, IRC_BAD_ARGUMENT, "", "the state needs more room");
    char *to = put(buffer, &irc_library.state.tag, sizeof irc_library.state.tag);
    for (int state = 0; c->has_state && state < irc_library.state.count; state++) {
        const StateSpec *spec = &irc_library.state.specs[state];
        const Port *port = port_of(state);
        const Held *held = &c->held[state];
        to = put(to, held->shape, sizeof(isize) * (size_t)port->rank);
        if (spec->cache < 0) {
            to = put(to, held->block.data, whole_bytes(port, held->shape));
            continue;
        }
        size_t entry = bytes_of(port, held->shape, spec->axis + 1, port->rank);
        for (size_t run = 0; entry && run < bytes_of(port, held->shape, 0, spec->axis); run++)
            to = put(to, held->block.data + run * (size_t)held->capacity * entry,
                     (size_t)held->shape[spec->axis] * entry);
    }
    return IRC_OK;
}

/* Reads a state's shape, and gives where its elements begin, or null if the bytes up to `end` cannot be that state. */
static const char *read_shape(int state, const char *from, const char *end, isize *shape) {
    const Port *port = port_of(state);
    size_t bytes = sizeof *shape * (size_t)port->rank;
    if ((size_t)(end - from) < bytes) return NULL;
    memcpy(shape, from, bytes), from += bytes;
    for (int axis = 0; axis < port->rank; axis++)
        if (port->shape[axis] >= 0 && port->shape[axis] != shape[axis]) return NULL;
    return element_count(port->rank, shape) >= 0 && whole_bytes(port, shape) <= (size_t)(end - from) ? from : NULL;
}

static bool is_saved_state(const char *from, const char *end) {
    const StateTable *table = &irc_library.state;
    isize shape[IRC_STATE_RANK], length = 0;
    for (int state = 0; state < table->count; state++) {
        const StateSpec *spec = &table->specs[state];
        if (!(from = read_shape(state, from, end, shape))) return false;
        from += whole_bytes(port_of(state), shape);
        if (spec->cache < 0) continue;
        if (state && spec[-1].cache == spec->cache && shape[spec->axis] != length) return false;
        length = shape[spec->axis];
    }
    return from == end;
}

Status irc_load_state(Context *c, const void *buffer, size_t size) {
    const StateTable *table = &irc_library.state;
    bool is_ours = buffer && size >= sizeof table->tag && !memcmp(buffer, &table->tag, sizeof table->tag);
    if (is_ours && size == sizeof table->tag) return irc_reset(c), IRC_OK;
    if (!is_ours || !is_saved_state((const char *)buffer + sizeof table->tag, (const char *)buffer + size))
        return irc_fail(c, IRC_BAD_ARGUMENT, "", "the saved state is cut short or from another model");
    if (!prepare(c)) return lack_of_memory(c);
    /* All room is made before anything is overwritten. */
    for (int pass = 0; pass < 2; pass++) {
        const char *from = (const char *)buffer + sizeof table->tag;
        for (int state = 0; state < table->count; state++) {
            isize shape[IRC_STATE_RANK];
            from = read_shape(state, from, (const char *)buffer + size, shape);
            size_t bytes = whole_bytes(port_of(state), shape);
            if (!irc_grow(&c->held[state].block, bytes, false)) return lack_of_memory(c);
            if (pass == 1) memcpy(c->held[state].block.data, from, bytes), set_shape(&c->held[state], state, shape);
            from += bytes;
        }
    }
    c->has_state = true;
    return IRC_OK;
}
