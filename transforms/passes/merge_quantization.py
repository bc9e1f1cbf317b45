"""Removes conversions and clamps that change no quantised value, and adds conversions that a source left implied."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import uniform_value
from irc.transforms.quantized import Quantized, clamp_bounds, dequantized, quantized
from irc.transforms.triggered import TriggeredPass

# Each element of their results is one of the first operand's.
_SELECTING = (ops.MaxPool, ops.Relu, ops.Reshaping, ops.Transpose, ops.Slice)
# Sources leave a pool, a pad or a join between two layers unquantised, never a long chain.
_MAX_DEPTH = 4


@define_pass("merge-quantization")
class MergeQuantization(TriggeredPass):
    """Drops a `quantize` that undoes a `dequantize`, and clamps that the quantised range implies."""

    group = "simplify"
    triggers = (ops.Quantization,)
    requires = ("pruned",)
    after = ("move-quantized",)
    before = ("cse",)


def _activation(x: Value) -> Quantized | None:
    tensor = dequantized(x)
    return tensor if tensor and tensor.const is None and tensor.is_reversible else None


@MergeQuantization.rule(ops.Quantize)
def round_trip(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(dequantize(x)) = x, for equal parameters."""
    source, result = _activation(node.operands[0]), quantized(node.result)
    return source.qvalues if source and result and source.has_parameters_of(result) else None


@MergeQuantization.rule(ops.Quantize)
def implied_clamp(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(clip(x)) = quantize(x), where the quantised range ends at the clip's bounds or inside them."""
    x, *parameters = node.operands
    clamp: Node[Op] | None = x.private_producer(ops.Relu, ops.Clip)
    result = quantized(node.result)
    if not clamp or not result or tuple(map(result.qvalue_of, clamp_bounds(clamp.op))) != result.limits:
        return None
    return b.emit(node.op, clamp.operands[0], *parameters)


@MergeQuantization.rule(ops.Relu, ops.Clip)
def idle_clamp(node: Node[Op], b: Builder) -> Value | None:
    """clip(dequantize(x)) = dequantize(x), where no quantised value stands for a number beyond the bounds."""
    (x,) = node.operands
    if not (source := _activation(x)):
        return None
    (low, high), (least, most) = clamp_bounds(node.op), map(source.number_of, source.limits)
    return x if low <= least and most <= high else None


@MergeQuantization.rule(ops.Quantize)
def clamp_between_pairs(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(clip(dequantize(quantize(x)))) = quantize(clip(x)), for equal parameters."""
    clamp: Node[Op] | None = node.operands[0].private_producer(ops.Relu, ops.Clip)
    if not clamp or not clamp.operands[0].private_producer(ops.Dequantize):
        return None
    source, result = _activation(clamp.operands[0]), quantized(node.result)
    if not source or not result or not (first := source.qvalues.private_producer(ops.Quantize)):
        return None
    stored = quantized(source.qvalues)
    if not stored or not result.has_parameters_of(source) or not result.has_parameters_of(stored):
        return None
    return b.emit(node.op, b.emit(clamp.op, first.operands[0]), *node.operands[1:])


def _grid(x: Value, depth: int = _MAX_DEPTH) -> Quantized | None:
    """Parameters by which `x` could be quantised without rounding, since it only selects from dequantised values."""
    if source := _activation(x):
        return source
    if not depth or not x.node:
        return None
    op, operands = x.node.op, x.node.operands
    if isinstance(op, ops.Concat):
        first, *others = (_grid(part, min(depth - 1, 1)) for part in operands)
        return first if first and all(other and other.has_parameters_of(first) for other in others) else None
    pads_with_zeros = isinstance(op, ops.Pad) and (len(operands) == 2 or uniform_value(operands[2]) == 0)
    repeats = isinstance(op, ops.Resize) and op.mode == "nearest" and op.coordinates != "crop"
    return _grid(operands[0], depth - 1) if isinstance(op, _SELECTING) or pads_with_zeros or repeats else None


@MergeQuantization.rule(ops.Quantize)
def implied_pair(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(op(select(dequantize(x)))) gains a pair after `select`, which changes no number but completes `op`."""
    x, *parameters = node.operands
    clamp: Node[Op] | None = x.private_producer(ops.Relu, ops.Clip)
    inner = (clamp.operands[0] if clamp else x).private_producer(Op)
    if not inner or len(inner.results) > 1 or isinstance(inner.op, ops.Quantization) or not quantized(node.result):
        return None
    grids = {value: grid for value in inner.operands if not dequantized(value) and (grid := _grid(value))}
    if not grids:
        return None
    paired = {value: grid.round(b, value) for value, grid in grids.items()}
    result = b.emit(inner.op, *(paired.get(value, value) for value in inner.operands))
    return b.emit(node.op, b.emit(clamp.op, result) if clamp else result, *parameters)
