"""Decompositions that only TFLite needs, and shared ones that it wants tried first."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from irc.backends.queries import is_size
from irc.backends.tflite.model import EMITTERS
from irc.backends.tflite.ops.elementwise import overbroadcasts
from irc.backends.tflite.ops.kernels import DELEGATED_RANK
from irc.backends.tflite.ops.spatial import is_plain_transposed
from irc.backends.tflite.ops.suppression import has_plain_threshold
from irc.ir import Builder, DType, Node, Op, TensorType, Value, ops
from irc.transforms import Rule
from irc.transforms.decompositions import indexing, long_sums, many_axes, reduction, spatial, suppression
from irc.transforms.decompositions.many_axes import above_rank

# Abramowitz and Stegun 7.1.26, which is within 1.5e-7. The highest power comes first.
_ERFC_RATE, _ERFC_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
# The Taylor series of erf(x) / x in x * x, which within its reach is as exact as float32.
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(5, -1, -1))
_ERF_SERIES_REACH = 0.5


def broadcast_first(node: Node[Op], b: Builder) -> Value | None:
    """f(x, y) = f(expand(x), expand(y)), since kernels take operands of one shape at any rank"""
    if not overbroadcasts(node):
        return None
    first, *rest = node.operands
    whole = b.shape(functools.reduce(lambda x, other: b.expand(x, b.shape(other)), rest, first))
    operands = [b.expand(x, whole) for x in node.operands]
    for operand in operands:
        operand.type = TensorType(operand.dtype, node.result.shape)
    return b.emit(node.op, *operands)


def divide_int64(node: Node[ops.FloorDiv | ops.TruncDiv], b: Builder) -> Value | None:
    """Sizes are divided as int32. Other quotients are found 22 bits at a time in float32, which ends exact."""
    x, y = node.operands
    if x.dtype == DType.UINT32:
        return b.cast(b.emit(ops.TruncDiv(), b.cast(x, DType.INT64), b.cast(y, DType.INT64)), DType.UINT32)
    if x.dtype != DType.INT64:
        return None
    if is_size(x) and is_size(y):
        return b.cast(b.emit(node.op, b.cast(x, DType.INT32), b.cast(y, DType.INT32)), DType.INT64)
    if isinstance(node.op, ops.FloorDiv):
        return None  # the shared rule goes through `trunc_div`, whose multiple of y cannot overflow
    rest = b.sub(x, b.emit(ops.Rem(), x, y))
    parts = []
    for _ in range(3):
        estimate = b.div(b.cast(rest, DType.FLOAT32), b.cast(y, DType.FLOAT32))
        parts.append(b.cast(b.emit(ops.Round(), estimate), DType.INT64))
        rest = b.sub(rest, b.mul(parts[-1], y))
    return functools.reduce(b.add, parts)


def rem(node: Node[ops.Rem], b: Builder) -> Value | None:
    """rem(x, y) = mod(x, |y| with the sign of x); for integers, whose negation overflows, mod(x, y) or that less y"""
    x, y = node.operands
    if x.dtype == DType.INT64:
        rest = b.emit(ops.Mod(), x, y)
        differ = b.emit(ops.NotEqual(), b.emit(ops.Less(), x, 0), b.emit(ops.Less(), y, 0))
        return b.where(b.emit(ops.And(), differ, b.emit(ops.NotEqual(), rest, 0)), b.sub(rest, y), rest)
    if x.dtype not in (DType.FLOAT16, DType.FLOAT32):
        return None
    size = b.emit(ops.Abs(), y)
    return b.emit(ops.Mod(), x, b.where(b.emit(ops.Less(), x, 0), b.emit(ops.Neg(), size), size))


def _polynomial(b: Builder, terms: Sequence[float], x: Value) -> Value:
    """The highest power comes first."""
    return functools.reduce(lambda total, term: b.add(b.mul(total, x), term), terms[1:], b.const(terms[0], x.dtype))


def erf(node: Node[ops.Erf], b: Builder) -> Value:
    """erf(x) = sign(x) * (1 - t * p(t) * exp(-x * x)) with t = 1 / (1 + r * |x|); near 0, which cancels, its series"""
    x = b.cast(node.operands[0], DType.FLOAT32) if node.result.dtype == DType.FLOAT16 else node.operands[0]
    size, square = b.emit(ops.Abs(), x), b.mul(x, x)
    t = b.div(1, b.add(b.mul(size, _ERFC_RATE), 1))
    tail = b.mul(b.mul(t, _polynomial(b, _ERFC_TERMS, t)), b.emit(ops.Exp(), b.emit(ops.Neg(), square)))
    near, far = b.mul(x, _polynomial(b, _ERF_SERIES, square)), b.mul(b.emit(ops.Sign(), x), b.sub(1, tail))
    return b.cast(b.where(b.emit(ops.Less(), size, _ERF_SERIES_REACH), near, far), node.result.dtype)


def atan(node: Node[ops.Atan], b: Builder) -> Value | None:
    """atan(x) = atan2(x, 1)"""
    return None if node.result.dtype == DType.FLOAT64 else b.emit(ops.Atan2(), node.operands[0], 1)


def guard(node: Node[ops.Guard], b: Builder) -> Value | None:
    """guard(x, c) = gather([x], not c), which fails out of bounds. The message is lost."""
    x, condition = node.operands
    if not isinstance(x.type, TensorType):
        return None
    return b.emit(ops.Gather(), b.unsqueeze(x, [0]), b.cast(b.emit(ops.Not(), condition), DType.INT32))


def suppress_separately(node: Node[ops.NonMaxSuppression], b: Builder) -> Value | None:
    """One image and class at a time, where the runtime's own kernel can then take each."""
    return suppression.suppress_separately(node, b) if has_plain_threshold(node) else None


def softmax_before_transpose(node: Node[ops.AlongAxis], b: Builder) -> Value | None:
    """softmax(transpose(x)) = transpose(softmax(x)), where that puts it on the last axis"""
    transpose = node.operands[0].producer(ops.Transpose)
    if not transpose or (last := transpose.op.perm[node.op.axis]) != node.result.rank - 1 or last == node.op.axis:
        return None
    return b.emit(transpose.op, b.emit(node.op.replace(axis=last), *transpose.operands))


def softmax_of_qvalues(node: Node[ops.AlongAxis], b: Builder) -> Value | None:
    """softmax(x) = transpose(softmax(transpose(x))), for dequantised x, since the shared rule would stay in float"""
    (x,), axis = node.operands, node.op.axis
    if axis == x.rank - 1 or not x.producer(ops.Dequantize):
        return None
    there = ops.Transpose((*range(axis), *range(axis + 1, x.rank), axis))
    return b.transpose(b.emit(node.op.replace(axis=x.rank - 1), b.emit(there, x)), there.inverse)


def crop_transposed(node: Node[ops.ConvTranspose], b: Builder) -> Value | None:
    """conv_transpose(x, pads=p) = slice(conv_transpose(x)), where the runtime has the inner op"""
    return spatial.crop_transposed(node, b) if is_plain_transposed(node.op) and node.result.rank == 4 else None


def wide_extreme(node: Node[ops.ArgReduce], b: Builder) -> Value | None:
    """The runtime finds the maximum of int64, but not its index."""
    return reduction.extreme_by_equality(node, b) if node.operands[0].dtype in (DType.INT64, DType.UINT32) else None


RULES = (
    Rule((Op,), EMITTERS.widen),
    Rule((ops.Binary, ops.Where), broadcast_first),
    Rule((ops.FloorDiv, ops.TruncDiv), divide_int64),
    Rule((ops.Rem,), rem),
    Rule((ops.Erf,), erf),
    Rule((ops.Atan,), atan),
    Rule((ops.Guard,), guard),
    Rule((ops.Slice,), above_rank(5, indexing.slice_by_gather)),
    Rule((ops.Pad,), above_rank(5, many_axes.pad)),
    Rule((ops.MatMul,), above_rank(5, many_axes.matmul)),
    Rule((ops.Transpose,), above_rank(6, many_axes.transpose)),
    Rule((ops.Reduce,), above_rank(DELEGATED_RANK, many_axes.reduce)),
    Rule((ops.AlongAxis, ops.Dense), above_rank(DELEGATED_RANK, many_axes.along_last_axis)),
    Rule((ops.Expand,), above_rank(8, many_axes.expand)),
    Rule((ops.Concat,), above_rank(DELEGATED_RANK, many_axes.concat)),
    Rule((ops.ReduceSum, ops.ReduceMean), long_sums.sum_in_stages),
    Rule((ops.ArgReduce,), wide_extreme),
    Rule((ops.NonMaxSuppression,), suppress_separately),
    Rule((ops.AlongAxis,), softmax_before_transpose),
    Rule((ops.Softmax, ops.LogSoftmax), softmax_of_qvalues),
    # Ahead of the shared rule that would split off a fused activation.
    Rule((ops.Conv, ops.ConvTranspose), spatial.add_height),
    Rule((ops.Conv,), spatial.pad_explicitly),
    Rule((ops.ConvTranspose,), crop_transposed),
    Rule((ops.ConvTranspose,), spatial.conv_transpose),
)
