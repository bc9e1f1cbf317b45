"""One spelling for each computation, so that other rules match one pattern instead of many."""

from __future__ import annotations

import math

from irc.ir import Builder, Node, Op, Trait, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, is_private, uniform_value, with_constant
from irc.transforms.quantized_weights import QuantizedWeights
from irc.transforms.rewrite import RewritePass


@define_pass("canonicalize")
class Canonicalize(RewritePass):
    """Rewrites ops into their preferred form."""

    group = "simplify"
    after = ("fold-constants",)
    before = ("cse",)


@Canonicalize.rule(ops.Binary)
def constant_goes_right(node: Node[ops.Binary], b: Builder) -> Value | None:
    """c + x = x + c, for any op that commutes."""
    left, right = node.operands
    swaps = Trait.COMMUTATIVE in node.op.traits and left.const is not None and right.const is None
    return b.emit(node.op, right, left) if swaps else None


@Canonicalize.rule(ops.MatMul)
def matmul_by_weights(node: Node[ops.MatMul], b: Builder) -> Value | None:
    """matmul(x, w) = dense(x, w), for a constant matrix of floats, which may be quantised."""
    x, weights = node.operands
    is_constant = weights.const is not None or QuantizedWeights.of(weights)
    return b.emit(ops.Dense(), x, weights) if is_constant and weights.rank == 2 and x.dtype.is_float else None


@Canonicalize.rule(ops.Min, ops.Max)
def bound_is_clip(node: Node[Op], b: Builder) -> Value | None:
    """max(x, c) = clip(x, c, inf), and min(x, c) = clip(x, -inf, c)."""
    if not node.result.dtype.is_float or not (operands := with_constant(node)):
        return None
    x, constant = operands
    bound = uniform_value(constant)
    if bound is None or not broadcasts_into(constant, x):
        return None
    return b.emit(ops.Clip(bound, math.inf) if isinstance(node.op, ops.Max) else ops.Clip(-math.inf, bound), x)


def _clip_bounds(op: Op) -> tuple[float, float]:
    return (op.low, op.high) if isinstance(op, ops.Clip) else (0, math.inf)


@Canonicalize.rule(ops.Clip, ops.Relu)
def merge_clips(node: Node[Op], b: Builder) -> Value | None:
    """clip(clip(x, a, b), c, d) = clip(x, clip(a, c, d), clip(b, c, d))"""
    inner = node.operands[0].producer(ops.Clip, ops.Relu)
    if not inner or not node.result.dtype.is_float:
        return None
    low, high = _clip_bounds(node.op)
    return b.emit(ops.Clip(*(min(max(bound, low), high) for bound in _clip_bounds(inner.op))), inner.operands[0])


@Canonicalize.rule(ops.Clip)
def clip_is_relu(node: Node[ops.Clip], b: Builder) -> Value | None:
    """clip(x, 0, inf) = relu(x)"""
    return b.emit(ops.Relu(), node.operands[0]) if _clip_bounds(node.op) == (0, math.inf) else None


def _reductions_behind(x: Value, depth: int = 4) -> list[Node[ops.Reduce]] | None:
    """The reductions that `x` is a private elementwise function of, if it reads nothing else but scalars."""
    if reduction := x.producer(ops.Reduce):
        return [reduction]
    if x.const is not None and x.rank == 0:
        return []
    if not depth or not x.node or Trait.ELEMENTWISE not in x.node.op.traits or not is_private(x):
        return None
    found = [_reductions_behind(operand, depth - 1) for operand in x.node.operands]
    return None if None in found else [reduction for part in found for reduction in part or ()]


@Canonicalize.rule(ops.Reshape, ops.Unsqueeze)
def keep_reduced_axes(node: Node[Op], b: Builder) -> Value | None:
    """unsqueeze(f(reduce(x, axes)), axes) = f(reduce(x, axes, keepdims=true)), for an elementwise f."""
    x = node.operands[0]
    reductions = _reductions_behind(x)
    if not reductions:
        return None
    axes = reductions[0].op.axes
    kept = node.result.shape
    if len(kept) != x.rank + len(axes) or tuple(n for axis, n in enumerate(kept) if axis not in axes) != x.shape:
        return None
    if any(r.op.keepdims or r.op.axes != axes or r.result.shape != x.shape for r in reductions) or not axes:
        return None
    if any(kept[axis] != 1 for axis in axes) or (x.producer(ops.Reduce) and not is_private(x)):
        return None

    def with_axes(value: Value) -> Value:
        if not value.node or value.const is not None:
            return value
        if not isinstance(op := value.node.op, ops.Reduce):
            return b.emit(op, *map(with_axes, value.node.operands))
        shared = not is_private(value)
        return b.unsqueeze(value, axes) if shared else b.emit(op.replace(keepdims=True), *value.node.operands)

    return with_axes(x)


@Canonicalize.rule(ops.Where)
def where_not(node: Node[ops.Where], b: Builder) -> Value | None:
    """where(not(c), x, y) = where(c, y, x)"""
    condition, x, y = node.operands
    negation = condition.producer(ops.Not)
    return b.where(negation.operands[0], y, x) if negation else None


@Canonicalize.rule(ops.Add)
def add_negation(node: Node[ops.Add], b: Builder) -> Value | None:
    """x + neg(y) = x - y"""
    for x, y in (node.operands, node.operands[::-1]):
        if negation := y.private_producer(ops.Neg):
            return b.sub(x, negation.operands[0])
    return None
