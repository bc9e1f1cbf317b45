"""Removal of ops that return their operand. An output keeps its name, since that lives in the signature."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.rewrite import RewritePass

_NEUTRAL = {ops.Add: 0, ops.Sub: 0, ops.Mul: 1, ops.Div: 1, ops.Pow: 1, ops.FloorDiv: 1, ops.TruncDiv: 1}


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
    moved = [axis for axis in node.op.perm if x.shape[axis] != 1]
    return x if moved == sorted(moved) and node.result.type == x.type else None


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
