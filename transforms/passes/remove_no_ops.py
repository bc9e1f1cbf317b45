"""Removal of ops that return their operand. An output keeps its name, since that lives in the signature."""

from __future__ import annotations

import math

from irc.ir import Builder, Node, Op, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.permute import keeps_order
from irc.transforms.rewrite import RewritePass

_NEUTRAL: dict[type[Op], int]
_NEUTRAL = {ops.Add: 0, ops.Sub: 0, ops.Mul: 1, ops.Div: 1, ops.Pow: 1, ops.FloorDiv: 1, ops.TruncDiv: 1}
_NEUTRAL |= {ops.Or: 0, ops.Xor: 0, ops.ShiftLeft: 0, ops.ShiftRight: 0}


@define_pass("remove-no-ops")
class RemoveNoOps(RewritePass):
    """Removes identities, and ops whose operands or attributes leave them nothing to do."""

    group = "simplify"
    after = ("prune",)
    before = ("fold-constants",)


@RemoveNoOps.rule(ops.Identity, ops.Cast, ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Expand, ops.Tile)
def same_type(node: Node[Op], b: Builder) -> Value | None:
    """op(x) = x, for ops that can only change a value by changing its type."""
    return node.operands[0] if node.result.type == node.operands[0].type else None


@RemoveNoOps.rule(ops.Transpose)
def identity_permutation(node: Node[ops.Transpose], b: Builder) -> Value | None:
    """transpose(x) = x, if it moves only axes of size 1 and keeps the shape."""
    (x,) = node.operands
    return x if keeps_order(x.shape, node.op.perm) and node.result.type == x.type else None


@RemoveNoOps.rule(ops.Slice)
def full_slice(node: Node[ops.Slice], b: Builder) -> Value | None:
    """x[:] = x"""
    x = node.operands[0]
    return x if node.result.type == x.type and all(step > 0 for step in node.op.steps) else None


@RemoveNoOps.rule(ops.Pad)
def zero_pad(node: Node[ops.Pad], b: Builder) -> Value | None:
    """pad(x, 0) = x"""
    pads = known_array(node.operands[1])
    return node.operands[0] if pads is not None and not pads.any() else None


@RemoveNoOps.rule(ops.Concat)
def concat_of_one(node: Node[ops.Concat], b: Builder) -> Value | None:
    """concat(x) = x, and empty parts drop out."""
    parts = [part for part in node.operands if part.shape[node.op.axis] != 0] or node.operands[:1]
    return b.concat(parts, node.op.axis) if len(parts) == 1 or len(parts) < len(node.operands) else None


@RemoveNoOps.rule(ops.Split)
def split_into_one(node: Node[ops.Split], b: Builder) -> Value | None:
    """split(x, [n]) = x"""
    return node.operands[0] if len(node.results) == 1 else None


@RemoveNoOps.rule(ops.Reduce)
def reduce_nothing(node: Node[ops.Reduce], b: Builder) -> Value | None:
    """reduce(x) = x, over no axes, or over kept axes of size 1."""
    x = node.operands[0]
    return x if node.result.type == x.type else None


@RemoveNoOps.rule(*_NEUTRAL)
def neutral_arithmetic(node: Node[Op], b: Builder) -> Value | None:
    """x + 0 = x * 1 = x, where the constant does not broadcast x."""
    if not (operands := with_constant(node)):
        return None
    x, constant = operands
    return x if uniform_value(constant) == _NEUTRAL[type(node.op)] and broadcasts_into(constant, x) else None


@RemoveNoOps.rule(ops.Guard)
def guard_that_holds(node: Node[ops.Guard], b: Builder) -> Value | None:
    """guard(x, true) = x"""
    x, condition = node.operands
    return x if known_array(condition) else None


@RemoveNoOps.rule(ops.And)
def and_true(node: Node[ops.And], b: Builder) -> Value | None:
    """x and true = x"""
    operands = with_constant(node)
    return operands[0] if operands and uniform_value(operands[1]) is True and broadcasts_into(*operands[::-1]) else None


@RemoveNoOps.rule(ops.Where)
def constant_choice(node: Node[ops.Where], b: Builder) -> Value | None:
    """where(true, x, y) = where(c, x, x) = x, if nothing broadcasts x."""
    condition, x, y = node.operands
    holds = True if x is y else uniform_value(condition)
    chosen = x if holds else y
    return chosen if holds is not None and chosen.type == node.result.type else None


@RemoveNoOps.rule(ops.Neg, ops.Not)
def double_negation(node: Node[Op], b: Builder) -> Value | None:
    """neg(neg(x)) = not(not(x)) = x"""
    inner = node.operands[0].producer(type(node.op))
    return inner.operands[0] if inner else None


@RemoveNoOps.rule(ops.Clip)
def unbounded_clip(node: Node[ops.Clip], b: Builder) -> Value | None:
    """clip(x, -inf, inf) = x"""
    return node.operands[0] if node.op == ops.Clip(-math.inf, math.inf) else None


@RemoveNoOps.rule(ops.Gather)
def gather_in_order(node: Node[ops.Gather], b: Builder) -> Value | None:
    """gather(x, [0, 1, ..., n - 1]) = x"""
    x, indices = node.operands
    if indices.const is None or indices.rank != 1 or node.result.type != x.type:
        return None
    return x if indices.const.tolist() == list(range(indices.const.size)) else None


@RemoveNoOps.rule(ops.MaxPool, ops.AvgPool)
def pool_of_one(node: Node[ops.Pool], b: Builder) -> Value | None:
    """pool(x) = x, for windows and strides of 1 without padding."""
    (x,) = node.operands
    return x if {*node.op.window, *node.op.strides} == {1} and node.result.type == x.type else None
