"""The small compositions of IR ops that frontends and decompositions share."""

from __future__ import annotations

import string
from collections.abc import Sequence

from irc.ir import Builder, DType, Value, checks, dims, ops
from irc.ir.builder import Sizes
from irc.ir.sizes import as_size, positions, product, size_of, sizes_of

_MAX_HEAD_STEPS = 16  # enough for a split into heads, a norm, a rotation and shared heads
_HEAD_OPS = (
    *(ops.Reshaping, ops.Transpose, ops.Slice, ops.Split, ops.Gather, ops.Expand),
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Concat, ops.Norm, ops.Rotary),
)


def filled(b: Builder, sizes: Sizes, value: float, dtype: DType) -> Value:
    return b.expand(b.const(value, dtype), sizes)


def stack(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    return b.concat([b.unsqueeze(part, [axis]) for part in parts], axis)


def move_axis(b: Builder, x: Value, source: int, destination: int) -> Value:
    perm = [axis for axis in range(x.rank) if axis != source]
    perm.insert(destination, source)
    return b.transpose(x, perm)


def transpose_matrices(b: Builder, x: Value) -> Value:
    checks.require(x.rank >= 2, f"needs matrices, got {x.type}")
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def merge_axes(b: Builder, x: Value, start: int, stop: int | None = None) -> Value:
    """`x` with the axes `start:stop` made one."""
    stop = x.rank if stop is None else stop
    if stop == start + 1:
        return x
    return b.reshape(x, [*sizes_of(b, x, 0, start), product(b, sizes_of(b, x, start, stop)), *sizes_of(b, x, stop)])


def aligned(b: Builder, x: Value, axis: int, rank: int) -> Value:
    """`x`, shaped to broadcast against a tensor of `rank` from `axis` on."""
    return b.unsqueeze(x, range(x.rank, rank - axis))


def flipped(b: Builder, x: Value, *axes: int) -> Value:
    count = len(axes)
    return b.emit(ops.Slice(axes, (-1,) * count), x, b.sizes([-1] * count), b.sizes([-ops.END] * count))


def pick(b: Builder, x: Value, axis: int, index: int) -> Value:
    """One slice of `x`, without `axis`."""
    return b.emit(ops.Gather(axis), x, b.const(index, DType.INT64))


def widened(b: Builder, x: Value) -> Value:
    """float16 as float32, where squares and sums do not overflow."""
    return b.cast(x, DType.FLOAT32) if x.dtype == DType.FLOAT16 else x


def fit_axis(b: Builder, x: Value, axis: int, size: Value, fill: float | None = None) -> Value:
    """`x` with the end of `axis` padded or cropped to `size`."""
    missing = b.sub(as_size(b, size), b.size(x, axis))
    return b.pad(x, [(0, missing if other == axis else 0) for other in range(x.rank)], fill)


def reverse_rows(b: Builder, x: Value, lengths: Value, batch: int, time: int) -> Value:
    """Each row along the axis `batch` has its first `lengths[row]` steps along the axis `time` reversed."""
    checks.check_axes([batch, time], x.rank)
    checks.check_rank(lengths, 1, "the lengths")
    steps, ends = positions(b, b.size(x, time)), b.unsqueeze(b.cast(lengths, DType.INT64), [1])
    sources = b.where(b.emit(ops.Less(), steps, ends), b.sub(b.sub(ends, 1), steps), steps)
    order = ops.Transpose((batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))))
    return b.transpose(b.emit(ops.Gather(1, batch_dims=1), b.transpose(x, order.perm), sources), order.inverse)


def clamp(b: Builder, x: Value, low: float | Value, high: float | Value) -> Value:
    """`max(min(x, high), low)`, for any real dtype."""
    return b.emit(ops.Max(), b.emit(ops.Min(), x, high), low)


def affine(b: Builder, x: Value, scale: float, shift: float = 0) -> Value:
    x = x if scale == 1 else b.mul(x, scale)
    return x if shift == 0 else b.add(x, shift)


def mean_and_variance(b: Builder, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """Both keep `axes`, with a size of 1. The variance is the biased one."""
    average = ops.ReduceMean(axes, keepdims=True)
    mean = b.emit(average, x)
    centred = b.sub(x, mean)
    return mean, b.emit(average, b.mul(centred, centred))


def contract(b: Builder, equation: str, operands: Sequence[Value]) -> Value:
    """NumPy's `einsum`. The IR's has no implicit output and no ellipsis, so both are spelled out."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    checks.require(len(terms) == len(operands), f"the equation {equation!r} needs one term per operand")
    if not arrow:
        output = "..." + "".join(sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1))
    widths = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    # Ellipses take unused letters, aligned at the right as in broadcasting.
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(0, *widths)]
    spelled = [term.replace("...", spare[len(spare) - width :]) for term, width in zip(terms, widths, strict=True)]
    return b.emit(ops.Einsum(f"{','.join(spelled)}->{output.replace('...', spare)}"), *operands)


def draw_classes(b: Builder, logits: Value, count: int | Value) -> Value:
    """`count` int64 draws from the softmax of each row. The largest of the logits plus Gumbel noise is one."""
    checks.check_rank(logits, 2, "the logits")
    uniform = b.emit(ops.Random("uniform", DType.FLOAT64), b.sizes([b.size(logits, 0), count, b.size(logits, 1)]))
    noise = b.emit(ops.Log(), b.emit(ops.Neg(), b.emit(ops.Log(), uniform)))
    return b.emit(ops.ArgMax(2), b.sub(b.unsqueeze(b.cast(logits, DType.FLOAT64), [1]), noise))


def squeeze_ones(b: Builder, x: Value, name: str) -> Value:
    """`x` without its axes of size 1, for the source node called `name`."""
    # Without axes the rank would follow the sizes. The IR's cannot, so dynamic axes stay and must not be 1.
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis, size in enumerate(x.shape):
        if dims.equal(size, 1) is None:
            problem = f"Squeeze {name!r} would drop the dynamic axis {axis}; fix that size with --input-shape"
            x = b.emit(ops.Guard(problem), x, b.emit(ops.NotEqual(), size_of(b, x, axis), 1))
    return b.squeeze(x, ones)


def broadcast_sizes(b: Builder, first: Value, second: Value) -> Value:
    """The shape that two shapes broadcast to."""
    zeros = [filled(b, sizes, 0, DType.BOOL) for sizes in (first, second)]
    return b.cast(b.shape(b.emit(ops.Or(), *zeros)), first.dtype)


def find_buckets(b: Builder, x: Value, boundaries: Sequence[float]) -> Value:
    """Counts the boundaries that `x` is not below, so NaN lands in the last bucket."""
    dtype = DType.FLOAT64 if x.dtype == DType.FLOAT64 else DType.FLOAT32
    below = b.emit(ops.Less(), b.unsqueeze(b.cast(x, dtype), [x.rank]), b.const(boundaries, dtype))
    return b.emit(ops.ReduceSum((x.rank,)), b.cast(b.emit(ops.Not(), below), DType.INT32))


def pick_boxes(b: Builder, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value) -> Value:
    """The int64 indices of the boxes that survive."""
    thresholds = (b.cast(threshold, scores.dtype) for threshold in (overlap, floor))
    rows = b.emit(ops.NonMaxSuppression(), b.unsqueeze(boxes, [0]), b.unsqueeze(scores, [0, 1]), limit, *thresholds)
    return b.emit(ops.Gather(1), rows, b.const(2))


def projected_from(x: Value) -> Value:
    """The tokens of which these queries, keys or values are a linear map, as far as can be told."""
    for _ in range(_MAX_HEAD_STEPS):
        if not x.node or not isinstance(x.node.op, (*_HEAD_OPS, ops.Dense, ops.MatMul)):
            break
        if isinstance(x.node.op, ops.Dense | ops.MatMul):
            return x.node.operands[0]
        x = x.node.operands[0]
    return x
