"""One spelling for each computation, so that other rules match one pattern instead of many."""

from __future__ import annotations

import math

from irc.ir import Builder, Node, Op, Trait, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.rewrite import RewritePass


@define_pass("canonicalize")
class Canonicalize(RewritePass):
    """Rewrites ops into their preferred form, and merges chains of like ops."""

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
    """matmul(x, w) = dense(x, w), for a constant matrix of floats."""
    x, weights = node.operands
    return (
        b.emit(ops.Dense(), x, weights)
        if weights.const is not None and weights.rank == 2 and x.dtype.is_float
        else None
    )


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


@Canonicalize.rule(ops.Transpose)
def merge_transposes(node: Node[ops.Transpose], b: Builder) -> Value | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q])"""
    inner = node.operands[0].producer(ops.Transpose)
    return b.transpose(inner.operands[0], [inner.op.perm[axis] for axis in node.op.perm]) if inner else None


@Canonicalize.rule(ops.Reshape)
def merge_reshapes(node: Node[ops.Reshape], b: Builder) -> Value | None:
    """reshape(reshape(x, s), t) = reshape(x, t)"""
    inner = node.operands[0].producer(ops.Reshaping)
    return b.emit(node.op, inner.operands[0], node.operands[1]) if inner else None


@Canonicalize.rule(ops.Reshape)
def constant_target_shape(node: Node[ops.Reshape], b: Builder) -> Value | None:
    """reshape(x, [n, 4]) = reshape(x, [-1, 4]), which frees the arithmetic that computed n."""
    x, shape = node.operands
    sizes = [size if isinstance(size, int) else -1 for size in node.result.shape]
    ambiguous = sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes)
    return None if shape.const is not None or ambiguous else b.emit(node.op, x, b.sizes(sizes))


@Canonicalize.rule(ops.If)
def constant_if(node: Node[ops.If], b: Builder) -> list[Value] | None:
    """if(true) {a} {b} = a"""
    condition = known_array(node.operands[0])
    return None if condition is None else b.inline(node.regions[0 if condition else 1])
