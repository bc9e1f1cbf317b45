"""Decompositions that only TFLite needs, and shared ones that it wants tried first."""

from __future__ import annotations

import functools

from irc.backends.tflite.model import EMITTERS
from irc.backends.tflite.ops.elementwise import overbroadcasts
from irc.backends.tflite.ops.spatial import is_plain_transposed
from irc.backends.tflite.ops.suppression import has_plain_threshold
from irc.ir import Builder, DType, Node, Op, TensorType, Value, dims, ops
from irc.transforms import Rule
from irc.transforms.decompositions import indexing, spatial, suppression

# Abramowitz and Stegun 7.1.26, which is within 1.5e-7. The highest power comes first.
_ERFC_RATE, _ERFC_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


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


def _is_size(x: Value) -> bool:
    if x.contents is None:
        return False
    return all(size is not None and (dims.symbols(size) or abs(size) < 2**31) for size in x.contents.flat)


def divide_int64(node: Node[ops.FloorDiv | ops.TruncDiv], b: Builder) -> Value | None:
    """Sizes are divided as int32. Other quotients are found 22 bits at a time in float32, which ends exact."""
    x, y = node.operands
    if x.dtype == DType.UINT32:
        return b.cast(b.emit(ops.TruncDiv(), b.cast(x, DType.INT64), b.cast(y, DType.INT64)), DType.UINT32)
    if x.dtype != DType.INT64:
        return None
    if _is_size(x) and _is_size(y):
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
    """rem(x, y) = mod(x, |y| with the sign of x)"""
    x, y = node.operands
    if x.dtype not in (DType.FLOAT16, DType.FLOAT32, DType.INT64):
        return None
    size = b.emit(ops.Abs(), y)
    return b.emit(ops.Mod(), x, b.where(b.emit(ops.Less(), x, 0), b.emit(ops.Neg(), size), size))


def erf(node: Node[ops.Erf], b: Builder) -> Value:
    """erf(x) = sign(x) * (1 - p(1 / (1 + r * |x|)) * exp(-x * x)), for a polynomial p"""
    x = b.cast(node.operands[0], DType.FLOAT32) if node.result.dtype == DType.FLOAT16 else node.operands[0]
    t = b.div(1, b.add(b.mul(b.emit(ops.Abs(), x), _ERFC_RATE), 1))
    polynomial = functools.reduce(lambda p, term: b.mul(b.add(p, term), t), _ERFC_TERMS[1:], b.mul(t, _ERFC_TERMS[0]))
    tail = b.mul(polynomial, b.emit(ops.Exp(), b.emit(ops.Neg(), b.mul(x, x))))
    return b.cast(b.mul(b.emit(ops.Sign(), x), b.sub(1, tail)), node.result.dtype)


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


def crop_transposed(node: Node[ops.ConvTranspose], b: Builder) -> Value | None:
    """conv_transpose(x, pads=p) = slice(conv_transpose(x)), where the runtime has the inner op"""
    return spatial.crop_transposed(node, b) if is_plain_transposed(node.op) and node.result.rank == 4 else None


RULES = (
    Rule((Op,), EMITTERS.widen),
    Rule((ops.Binary, ops.Where), broadcast_first),
    Rule((ops.FloorDiv, ops.TruncDiv), divide_int64),
    Rule((ops.Rem,), rem),
    Rule((ops.Erf,), erf),
    Rule((ops.Atan,), atan),
    Rule((ops.Guard,), guard),
    Rule((ops.Slice,), lambda node, b: indexing.slice_by_gather(node, b) if node.result.rank > 5 else None),
    Rule((ops.NonMaxSuppression,), suppress_separately),
    Rule((ops.AlongAxis,), softmax_before_transpose),
    # Ahead of the shared rule that would split off a fused activation.
    Rule((ops.Conv, ops.ConvTranspose), spatial.add_height),
    Rule((ops.Conv,), spatial.pad_explicitly),
    Rule((ops.ConvTranspose,), crop_transposed),
    Rule((ops.ConvTranspose,), spatial.conv_transpose),
)
