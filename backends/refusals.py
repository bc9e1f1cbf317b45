"""Forms of ops that several runtimes lack, for `unless=` of an emitter.

An empty reason serves where a shared decomposition takes over, so that nobody reads it.
"""

from __future__ import annotations

from irc.backends.emitters import Refusal
from irc.ir import Node, Op, ops
from irc.transforms.decompositions.long_sums import is_long_outer_sum
from irc.transforms.decompositions.many_axes import has_rank_above


def scalar_operand(node: Node[Op]) -> str | None:
    return None if node.operands[0].rank else "of a scalar"


def batch_axes(node: Node[ops.Gather | ops.GatherND]) -> str | None:
    return "it has batch axes" if node.op.batch_dims else None


def last_index_or_kept_axis(node: Node[ops.ArgReduce]) -> str | None:
    return "" if node.op.last or node.op.keepdims else None


def not_largest_of_last_axis(node: Node[ops.TopK]) -> str | None:
    return None if node.op.largest and node.op.axis == node.operands[0].rank - 1 else ""


def not_trailing_axes(node: Node[ops.Norm]) -> str | None:
    rank, axes = node.result.rank, node.op.axes
    return None if axes and sorted(axes) == list(range(rank - len(axes), rank)) else ""


def scaled_elu(node: Node[ops.Elu]) -> str | None:
    return None if node.op.alpha == 1 else ""


def adaptive_threshold(node: Node[ops.NonMaxSuppression]) -> str | None:
    return None if node.op.eta == 1 else "its threshold adapts"


def long_outer_sum(node: Node[ops.Reduce]) -> str | None:
    return "" if is_long_outer_sum(node) else None


def rank_above(limit: int) -> Refusal:
    return lambda node: f"the runtime takes at most {limit} axes" if has_rank_above(node, limit) else None
