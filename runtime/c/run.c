/* The program `run`: the model on .npy files. */
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "npy.h"

static const char USAGE[] =
    "usage: run [--threads N] [--repeat N] [--weights FILE] [--state FILE] [--out DIR] INPUT.npy ...\n"
    "Takes one file per input, in order; - stands for an input's default.\n"
    "Writes DIR/0.npy, DIR/1.npy and so on. --repeat prints the best time.\n"
    "A model with state starts from the --state file if that exists, and leaves its new state there.\n";

typedef struct {
    int threads, repeat, file_count;
    const char *weights, *state, *out;
    char **files;
} Options;

__attribute__((format(printf, 1, 2), noreturn)) static void stop(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr), vfprintf(stderr, format, arguments), fputs("\n", stderr);
    va_end(arguments);
    _Exit(1);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) stop("%s", strerror(ENOMEM));
    return memory;
}

static void print_type(FILE *to, char kind, int item_size, int rank, const isize *shape) {
    if (kind == 'b') fputs("bool[", to);
    else fprintf(to, "%s%d[", kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", 8 * item_size);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) fprintf(to, "%sn%" PRId64, axis ? ", " : "", -shape[axis]);
        else fprintf(to, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    }
    fputs("]", to);
}

static void print_usage(FILE *to, const Program *program) {
    fputs(USAGE, to);
    for (const Port *port = program->inputs; port < program->inputs + program->input_count; port++) {
        fprintf(to, "  input %s: ", port->name);
        print_type(to, port->kind, port->item_size, port->rank, port->shape);
        fputs(port->default_shape ? " (has a default)\n" : "\n", to);
    }
}

static int positive_number(const char *flag, const char *text) {
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > INT_MAX) stop("%s needs a positive number, got '%s'", flag, text);
    return (int)number;
}

static Options parse_options(int count, char **arguments, const Program *program) {
    Options options = {.threads = 1, .out = ".", .files = arguments + 1};
    for (int at = 1; at < count; at++) {
        char *flag = arguments[at];
        if (!strcmp(flag, "--help") || !strcmp(flag, "-h")) print_usage(stdout, program), exit(0);
        if (strncmp(flag, "--", 2)) {
            options.files[options.file_count++] = flag;
            continue;
        }
        char *value = strchr(flag, '=');
        if (value) *value++ = 0;
        else if (!(value = arguments[++at])) stop("%s needs a value", flag);
        if (!strcmp(flag, "--threads")) options.threads = positive_number(flag, value);
        else if (!strcmp(flag, "--repeat")) options.repeat = positive_number(flag, value);
        else if (!strcmp(flag, "--weights")) options.weights = value;
        else if (!strcmp(flag, "--state") && irc_library.state.count) options.state = value;
        else if (!strcmp(flag, "--out")) options.out = value;
        else stop("there is no option %s; see --help", flag);
    }
    if (options.file_count != program->input_count) {
        print_usage(stderr, program);
        stop("the model takes %d inputs, but got %d", program->input_count, options.file_count);
    }
    return options;
}

static const void *open_weights(const char *given, const char *own_name, size_t *mapped_bytes) {
    if (irc_library.embedded_weights) return irc_library.embedded_weights;
    static char beside[PATH_MAX + sizeof "weights.bin"];
#ifdef __linux__
    own_name = "/proc/self/exe";
#endif
    if (!given && !realpath(own_name, beside)) stop("cannot find the weights; name them with --weights");
    if (!given) strcpy(strrchr(beside, '/') + 1, "weights.bin");
    const char *path = given ? given : beside;
    const void *data;
    Status status = irc_map_file(path, &data, mapped_bytes);
    if (status || (status = irc_check_weights(data, *mapped_bytes))) stop("%s: %s", path, irc_describe(status));
    return data;
}

/* Puts the input's sizes at `shape`. */
static void *read_input(const char *path, const Port *port, isize *shape) {
    if (!strcmp(path, "-") && !port->default_shape) stop("the input %s has no default", port->name);
    if (!strcmp(path, "-")) {
        memcpy(shape, port->default_shape, sizeof *shape * (size_t)port->rank);
        return NULL;
    }
    NpyArray array;
    const char *fault = npy_read(path, &array);
    if (fault) stop("cannot read %s: %s", path, fault);
    bool fits = array.kind == port->kind && array.item_size == port->item_size && array.rank == port->rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == array.shape[axis];
    if (!fits) {
        fprintf(stderr, "error: the input %s must be ", port->name);
        print_type(stderr, port->kind, port->item_size, port->rank, port->shape);
        fprintf(stderr, ", but %s holds ", path);
        print_type(stderr, array.kind, array.item_size, array.rank, array.shape);
        fputs("\n", stderr), _Exit(1);
    }
    memcpy(shape, array.shape, sizeof *shape * (size_t)port->rank);
    return array.data;
}

static bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* With `outputs` null, it only checks that no input would be lost. */
static void write_outputs(const Options *options, const Program *program, const void **outputs, const isize *shape) {
    size_t room = strlen(options->out) + 32;
    char *path = allocate(room, 1);
    if (outputs && mkdir(options->out, 0777) && errno != EEXIST)
        stop("cannot make %s: %s", options->out, strerror(errno));
    for (int index = 0; index < program->output_count; index++) {
        snprintf(path, room, "%s/%d.npy", options->out, index);
        for (int input = 0; !outputs && input < options->file_count; input++)
            if (is_same_file(path, options->files[input])) stop("%s is an input; choose another --out", path);
        if (!outputs) continue;
        const Port *port = &program->outputs[index];
        NpyArray array = {
            .kind = port->kind, .item_size = port->item_size, .rank = port->rank, .data = (void *)outputs[index]};
        for (int axis = 0; axis < port->rank; axis++) array.shape[axis] = *shape++;
        const char *fault = npy_write(path, &array);
        if (fault) stop("cannot write %s: %s", path, fault);
    }
    free(path);
}

static void restore_state(Context *context, const char *path) {
    struct stat about;
    irc_reset(context);
    if (!path || (stat(path, &about) && errno == ENOENT)) return;
    const void *data;
    size_t size;
    if (irc_map_file(path, &data, &size)) stop("cannot read %s", path);
    if (irc_load_state(context, data, size)) stop("%s: %s", path, irc_message(context));
    irc_unmap_file(data, size);
}

/* The old file stays until the new one is whole. */
static void store_state(Context *context, const char *path) {
    size_t size = irc_state_bytes(context);
    char *data = allocate(size, 1), *draft = allocate(strlen(path) + sizeof ".XXXXXX", 1);
    irc_save_state(context, data, size);
    FILE *file = fdopen(mkstemp(strcat(strcpy(draft, path), ".XXXXXX")), "wb");
    if (!file || fwrite(data, 1, size, file) < size || fclose(file) || rename(draft, path)) {
        const char *reason = strerror(errno);
        remove(draft);
        stop("cannot write %s: %s", path, file ? reason : "its folder is missing or read-only");
    }
    free(data), free(draft);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int count, char **arguments) {
    Program visible = *irc_library.programs, *program = &visible;
    visible.input_count = irc_given_count(), visible.output_count = irc_result_count();
    Options options = parse_options(count, arguments, program);
    write_outputs(&options, program, NULL, NULL);
    size_t ports = (size_t)(program->input_count + program->output_count), mapped_bytes = 0;
    const void **inputs = allocate(ports, sizeof *inputs), **outputs = inputs + program->input_count;
    isize *input_shapes = allocate(ports * NPY_MAX_RANK, sizeof *input_shapes), *output_shapes = input_shapes;
    for (int index = 0; index < program->input_count; output_shapes += program->inputs[index++].rank)
        inputs[index] = read_input(options.files[index], &program->inputs[index], output_shapes);

    Context *context;
    const void *weights = open_weights(options.weights, arguments[0], &mapped_bytes);
    Status status = irc_create(&context, weights, options.threads);
    if (status) stop("%s", irc_describe(status));
    double best = 0;
    for (int round = 0; round == 0 || round < options.repeat; round++) {
        restore_state(context, options.state);
        double start = milliseconds();
        if (irc_step(context, inputs, input_shapes, outputs, output_shapes)) stop("%s", irc_message(context));
        double time = milliseconds() - start;
        if (round == 0 || time < best) best = time;
    }
    write_outputs(&options, program, outputs, output_shapes);
    if (options.state) store_state(context, options.state);
    if (options.repeat) printf("best of %d runs: %.4f ms, on %s kernels\n", options.repeat, best, irc_isa(context));

    irc_destroy(context);
    if (mapped_bytes) irc_unmap_file(weights, mapped_bytes);
    for (int index = 0; index < program->input_count; index++) free((void *)inputs[index]);
    free(inputs), free(input_shapes);
    return 0;
}
