"""Loop-invariant code motion."""

from __future__ import annotations

from irc.ir import Block, Module, Node, Op, TensorType, Trait, Value, ops
from irc.transforms.base import Analyses, Pass, define_pass

_TOTAL = (ops.Shape, ops.Transpose, ops.Unsqueeze, ops.Cast, ops.Unary, ops.Slice, ops.ReduceSum, ops.AlongAxis)
_INTEGER_TRAPS = (ops.FloorDiv, ops.TruncDiv, ops.Mod, ops.Rem, ops.Pow)
# With static shapes the verifier has checked all that could go wrong in these.
_CHECKED = (ops.Squeeze, ops.Concat, ops.MatMul, ops.Dense, ops.Conv, ops.Reduce, ops.Norm, ops.BatchNorm)
_CHECKED_WITH_SIZES = (ops.Reshape, ops.Expand, ops.Tile, ops.Split)


@define_pass("hoist-invariants")
class HoistInvariants(Pass):
    """Moves what a loop computes anew each time before the loop. A node that might fail stays in the body."""

    group = "simplify"
    requires = ("pruned",)
    preserves = ("pruned",)
    after = ("prune-control",)
    before = ("cse",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        changed = False
        for loop in reversed([node for node in module.walk() if isinstance(node.op, ops.While)]):
            test, body = loop.regions
            changed |= _hoist(loop, test, always_runs=True)
            changed |= _hoist(loop, body, always_runs=False)
        return changed


def _hoist(loop: Node[Op], region: Block, always_runs: bool) -> bool:
    changed = False
    varying: set[Value] = set(region.arguments)
    for node in list(region):
        if isinstance(node.op, ops.Constant):
            continue
        invariant = not node.regions and Trait.EFFECT not in node.op.traits and varying.isdisjoint(node.operands)
        if invariant and (always_runs or _cannot_fail(node)):
            for operand in node.operands:
                if operand.node and operand.node.block is region:  # only a constant can still be inside
                    operand.node.move_before(loop)
            node.move_before(loop)
            changed = True
        else:
            varying.update(node.results)
    return changed


def _fits(small: Value, large: Value) -> bool:
    """Whether broadcasting the two provably succeeds."""
    pairs = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return small.rank <= large.rank and all(a in (1, b) for a, b in pairs)


def _cannot_fail(node: Node[Op]) -> bool:
    """Whether the node is safe to run even if the loop would have run zero times."""
    op, operands = node.op, node.operands
    if isinstance(op, _TOTAL):
        return True
    if not all(isinstance(value.type, TensorType) for value in (*operands, *node.results)):
        return False
    if isinstance(op, _INTEGER_TRAPS) and node.result.dtype.is_integer:
        return operands[1].const is not None and bool((operands[1].const > 0).all()) and operands[1].rank == 0
    if isinstance(op, ops.Binary | ops.Where):
        return any(all(_fits(other, widest) for other in operands) for widest in operands)
    if isinstance(op, ops.MatMul | ops.Dense) and operands[1].rank == 2:
        return operands[0].shape[-1] == operands[1].shape[0] and all(v.static_shape for v in operands[1:])
    if any(operand.static_shape is None for operand in operands):
        return False
    if isinstance(op, ops.Gather) and (indices := operands[1].const) is not None:
        size = operands[0].shape[op.axis]
        return bool(((indices >= -size) & (indices < size)).all())
    return isinstance(op, _CHECKED) or (isinstance(op, _CHECKED_WITH_SIZES) and operands[1].const is not None)
