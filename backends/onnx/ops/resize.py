"""Resize."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.onnx.kernels import BYTES, SINGLE
from irc.ir import DType, Node, ops


def _unusual(node: Node[ops.Resize]) -> str | None:
    op, x = node.op, node.operands[0]
    if op.coordinates == "crop" or (len(node.operands) > 2 and not op.sized_by_scales):
        return ""
    if op.mode == "nearest":
        return "" if op.convention == "tensorflow" and node.op.may_tie(node.operands[0], node.result) else None
    if not x.dtype.is_float or (op.mode == "cubic" and op.convention == "tensorflow"):
        return ""
    # The runtime interpolates the axes of an image or a volume, and no others.
    kernels = [(2, {0, 1}), (4, {2, 3})]
    if op.mode == "linear":
        kernels += [(3, {0, 1, 2}), (4, {1, 2}), (5, {2, 3, 4})]
    return None if any(x.rank == rank and set(op.axes) <= axes for rank, axes in kernels) else ""


def _on_all_axes(g: Graph, listed: Tensor, axes: Sequence[int], others: Sequence[Input]) -> Tensor:
    """A vector with the elements of `listed` at `axes`, and elsewhere those of `others`."""
    if list(axes) == list(range(axes[0], axes[0] + len(axes))):
        return moves.concat(g, [*others[: axes[0]], listed, *others[axes[-1] + 1 :]])
    parts = [moves.pick(g, listed, 0, [axes.index(axis)]) if axis in axes else n for axis, n in enumerate(others)]
    return moves.concat(g, parts)


@EMITTERS.register(ops.Resize, dtypes=SINGLE | BYTES | {DType.INT32}, unless=_unusual)
def resize(g: Graph, node: Node[ops.Resize]) -> Tensor:
    (x, sizes, *given), op = node.operands, node.op
    if not op.axes:
        return g.tensor(x)
    factors = node.op.whole_factors(node.operands[0], node.result)
    if given or factors:
        listed = g.tensor(given[0]) if given else g.const(factors or [], DType.FLOAT32)
        inputs = [_on_all_axes(g, listed, op.axes, [g.const([1], DType.FLOAT32)] * x.rank), None]
    else:
        shape = g.add("Shape", x)
        kept = [[n] if isinstance(n, int) else moves.pick(g, shape, 0, [axis]) for axis, n in enumerate(x.shape)]
        inputs = [None, _on_all_axes(g, moves.int64(g, sizes), op.axes, kept)]
    is_filter = op.mode != "nearest"
    return g.add(
        "Resize", x, None, *inputs, mode=op.mode, coordinate_transformation_mode=op.coordinates,
        nearest_mode=None if is_filter else op.rounding,
        cubic_coeff_a=op.cubic_coefficient if op.mode == "cubic" else None,
        exclude_outside=(op.exclude_outside and (op.mode == "cubic" or (is_filter and op.antialias))) or None,
        antialias=(op.antialias and is_filter) or None,
    )  # fmt: skip
