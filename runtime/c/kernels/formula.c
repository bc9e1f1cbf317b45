/* Elementwise formulas. Each step runs over a block that stays in the first-level cache, so that a model needs no
   vector code of its own. */
#include "apply.h"

/* Long enough to repay the dispatch of each step, and short enough that the blocks in use stay in cache. */
enum { FORMULA_BLOCK = 32 * LANES };

/* The last two axes are cut into blocks of `rows` by `columns`. */
typedef struct {
    const Formula *formula;
    isize height, width, rows, columns, blocks_down, blocks_across;
} FormulaJob;

INLINE isize row_stride_of(const Formula *f, const isize *strides) { return f->rank > 1 ? strides[f->rank - 2] : 0; }

/* Element by element, which is the fastest way to transpose too. */
static void copy_strided(float *to, isize to_row, isize to_column, const float *from, isize from_row, isize from_column,
                         isize rows, isize columns) {
    if (rows > columns) {
        copy_strided(to, to_column, to_row, from, from_column, from_row, columns, rows);
        return;
    }
    for (isize row = 0; row < rows; row++)
        _Pragma("GCC unroll 4") for (isize at = 0; at < columns; at++)
            memcpy(to + row * to_row + at * to_column, from + row * from_row + at * from_column, sizeof(float));
}

/* A block of an input as rows of adjacent elements, which are put in `spare` if it has none. */
INLINE Source as_source(const float *data, isize row_stride, isize stride, Target block, float *spare) {
    if (stride == 1 || block.columns == 1) return (Source){data, row_stride, LANES};
    isize rows = row_stride ? block.rows : 1, pitch = stride ? round_up(block.columns, LANES) : LANES;
    if (stride) copy_strided(spare, pitch, 1, data, row_stride, stride, rows, block.columns);
    for (isize row = 0; !stride && row < rows; row++) store(spare + row * LANES, splat_bits(data + row * row_stride));
    return (Source){spare, row_stride ? pitch : 0, stride ? LANES : 0};
}

static void evaluate_block(const Formula *f, const isize *offsets, Target out) {
    _Alignas(IRC_ALIGNMENT) float spare[FORMULA_INPUTS + FORMULA_STEPS][FORMULA_BLOCK];
    Source registers[FORMULA_INPUTS + FORMULA_STEPS];
    isize out_stride = f->out_strides[f->rank - 1], pitch = round_up(out.columns, LANES);
    bool is_dense = out_stride == 1 || out.columns == 1;
    int count = 0;
    for (; count < f->input_count; count++) {
        const FormulaInput *x = &f->inputs[count];
        const float *data = (const float *)x->data + offsets[count];
        isize row_stride = row_stride_of(f, x->strides), stride = x->strides[f->rank - 1];
        if (!f->step_count && (!is_dense || stride < 0 || stride > 1)) {
            copy_strided(out.data, out.row_stride, out_stride, data, row_stride, stride, out.rows, out.columns);
            return;
        }
        registers[count] = as_source(data, row_stride, stride, out, spare[count]);
    }
    if (!f->step_count) {
        Source first = registers[0], second = first;
        SWEEP(a)
    }
    for (int index = 0; index < f->step_count; index++, count++) {
        const FormulaStep *step = &f->steps[index];
        bool is_last = index + 1 == f->step_count;
        Target to = is_last && is_dense ? out : (Target){spare[count], pitch, out.rows, out.columns};
        apply_function(step->apply, to, registers[step->a], registers[step->b]);
        registers[count] = (Source){to.data, to.row_stride, LANES};
        if (is_last && !is_dense)
            copy_strided(out.data, out.row_stride, out_stride, to.data, pitch, 1, to.rows, to.columns);
    }
}

static void evaluate_blocks(Worker *worker, const void *record, isize begin, isize end) {
    (void)worker;
    const FormulaJob *job = record;
    const Formula *f = job->formula;
    isize across = begin % job->blocks_across, down = begin / job->blocks_across % job->blocks_down;
    isize position[FORMULA_RANK] = {0}, outer = begin / job->blocks_across / job->blocks_down;
    for (int axis = f->rank - 3; axis >= 0; axis--) position[axis] = outer % f->shape[axis], outer /= f->shape[axis];
    for (isize item = begin; item < end; item++) {
        position[f->rank - 1] = across * job->columns;
        if (f->rank > 1) position[f->rank - 2] = down * job->rows;
        isize offsets[FORMULA_INPUTS] = {0};
        Target out = {f->out, row_stride_of(f, f->out_strides), least(job->rows, job->height - down * job->rows),
                      least(job->columns, job->width - across * job->columns)};
        for (int axis = 0; axis < f->rank; axis++) {
            out.data += position[axis] * f->out_strides[axis];
            for (int input = 0; input < f->input_count; input++)
                offsets[input] += position[axis] * f->inputs[input].strides[axis];
        }
        evaluate_block(f, offsets, out);
        if (++across < job->blocks_across) continue;
        across = 0;
        if (++down < job->blocks_down) continue;
        down = 0;
        for (int axis = f->rank - 3; axis >= 0 && ++position[axis] == f->shape[axis]; axis--) position[axis] = 0;
    }
}

static void formula(Worker *worker, const Formula *f) {
    isize count = 1;
    for (int axis = 0; axis < f->rank; axis++) count *= f->shape[axis];
    if (count <= 0) return;
    FormulaJob job = {.formula = f, .height = f->rank > 1 ? f->shape[f->rank - 2] : 1, .width = f->shape[f->rank - 1]};
    /* Where an array's rows are not adjacent its columns mostly are, and a squarer block uses its cache lines whole. */
    bool transposes = f->out_strides[f->rank - 1] != 1;
    for (int input = 0; input < f->input_count; input++) transposes |= f->inputs[input].strides[f->rank - 1] > 1;
    job.columns = least(job.width, transposes && job.height > 1 ? 2 * LANES : FORMULA_BLOCK);
    job.rows = FORMULA_BLOCK / round_up(job.columns, LANES);
    /* A plain copy needs no spare memory, and narrow rows, such as an image's channels, leave it much to set up. */
    if (!f->step_count && f->inputs->strides[f->rank - 1] > 1 && job.columns < LANES) job.rows *= 8;
    job.blocks_down = divide_up(job.height, job.rows), job.blocks_across = divide_up(job.width, job.columns);
    isize blocks = count / job.height / job.width * job.blocks_down * job.blocks_across;
    irc_parallel(worker, evaluate_blocks, &job, blocks, count / LANES * 4 * (f->step_count + f->input_count));
}
