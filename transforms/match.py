"""Questions that rules ask about operands."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, Builder, Node, Op, Trait, Value, dims, ops
from irc.ir.constant import compact
from irc.runtime.folding import DEFAULT_BUDGET

# A changed copy lives in memory, unlike a mapped file, and beside so large a product one more op costs nothing.
_MAX_REWRITTEN_BYTES = 2**24


def uniform_value(value: Value) -> float | None:
    """The number that every element of a non-empty constant equals."""
    array = value.const
    if array is None or not array.size or array.dtype.kind == "c":
        return None
    first: float = array.item(0)
    if array.item(-1) != first:
        return None
    return first if array.size == 1 or (compact(array) == first).all() else None


def broadcasts_into(small: Value, large: Value) -> bool:
    """Whether broadcasting `small` against `large` provably leaves the shape of `large`, if it succeeds."""
    if small is large or not small.shape:
        return True
    pairs = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return small.rank <= large.rank and all(
        a in (1, b) or (not isinstance(a, int) and dims.broadcast(a, b) == b) for a, b in pairs
    )


def with_constant(node: Node[Op]) -> tuple[Value, Value] | None:
    """The operands of a binary op as (other, constant). The constant may come first only if the op commutes."""
    a, b = node.operands
    if b.const is not None:
        return a, b
    return (b, a) if a.const is not None and Trait.COMMUTATIVE in node.op.traits else None


def per_channel(constant: Value, x: Value, axis: int) -> Array | None:
    """A constant that varies along one axis of `x` at most, as a vector of that axis's static size."""
    channels = x.shape[axis]
    if constant.const is None or not isinstance(channels, int) or not broadcasts_into(constant, x):
        return None
    stored = compact(constant.const)
    sizes = (1,) * (x.rank - stored.ndim) + stored.shape
    if any(size != 1 for other, size in enumerate(sizes) if other != axis):
        return None
    return np.broadcast_to(stored.reshape(-1), channels)


def is_private(value: Value) -> bool:
    """Whether a node defines the value for a single use, so that a rule may absorb that node."""
    return value.private_producer(Op) is not None


def is_unit(value: Value) -> bool:
    """Whether the value holds exactly one element."""
    return all(size == 1 for size in value.shape)


def is_rectified(value: Value) -> bool:
    """Whether an activation keeps every element at zero or above."""
    op = value.node and value.node.op
    if isinstance(op, ops.Convolution | ops.Dense):
        return op.activation != "none"
    return isinstance(op, ops.Relu) or (isinstance(op, ops.Clip) and op.low >= 0)


def constant_slices(node: Node[ops.Slice]) -> dict[int, slice] | None:
    """What a slice takes of each of its axes, if its bounds are constants."""
    _, starts, stops = node.operands
    if starts.const is None or stops.const is None:
        return None
    return dict(zip(node.op.axes, map(slice, starts.const.tolist(), stops.const.tolist(), node.op.steps), strict=True))


def is_rewritable(weights: Value) -> bool:
    """Whether these are constant weights of which a changed copy would take little more memory or file."""
    limit = _MAX_REWRITTEN_BYTES if len(weights.uses) == 1 else DEFAULT_BUDGET
    return weights.const is not None and weights.const.nbytes <= limit


@attrs.frozen
class LinearSource:
    """A convolution or dense op without activation whose result reaches one reader, perhaps through a `view`."""

    node: Node[ops.Convolution | ops.Dense]
    view: Node[Op] | None
    channel_axes: range | None
    """The axes over which the reader sees the output channels; None if the view mixes them with other axes."""

    def viewed(self, b: Builder, result: Value) -> Value:
        """What the reader would see if the op gave `result`."""
        return b.emit(self.view.op, result, *self.view.operands[1:]) if self.view else result


def linear_source(x: Value) -> LinearSource | None:
    """The linear op on floats that only the reader of `x` sees."""
    view: Node[Op] | None = x.private_producer(ops.Reshaping) or x.private_producer(ops.Transpose)
    result = view.operands[0] if view else x
    node: Node[ops.Convolution | ops.Dense] | None
    node = result.private_producer(ops.Convolution) or result.private_producer(ops.Dense)
    if not node or node.op.activation != "none" or not x.dtype.is_float:
        return None
    axis = node.op.channel_axis(result.rank) if isinstance(node.op, ops.Convolution) else result.rank - 1
    if not view or isinstance(view.op, ops.Transpose):
        axis = view.op.perm.index(axis) if view and isinstance(view.op, ops.Transpose) else axis
        return LinearSource(node, view, range(axis, axis + 1))
    tails = [dims.product(x.shape[start:]) for start in range(x.rank + 1)]
    outer, inner = dims.product(result.shape[axis:]), dims.product(result.shape[axis + 1 :])
    spans = outer != 0 and outer in tails and inner in tails
    return LinearSource(node, view, range(tails.index(outer), tails.index(inner)) if spans else None)
