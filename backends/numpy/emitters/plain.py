"""Ops that are plain NumPy syntax, or have a kernel that suits their operands."""

from __future__ import annotations

from irc.backends.numpy import forms
from irc.backends.numpy.builder import EMITTERS, NumpyBuilder
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Map
from irc.backends.program.views import View
from irc.backends.program.weights import is_filled_weight
from irc.ir import Dim, Node, Op, ops
from irc.runtime.reference import quantization


@EMITTERS.register(ops.Identity)
# The kernel of a split gives a tuple, which a lone variable would not unpack.
@EMITTERS.register(ops.Split, when=lambda node: len(node.results) == 1)
def identity(p: NumpyBuilder, node: Node[Op]) -> View:
    return p[node.operands[0]]


@EMITTERS.register(ops.Reshape)
def reshape(p: NumpyBuilder, node: Node[ops.Reshape]) -> View | None:
    x, target = node.operands
    sizes = p.known_shape(node.result.type) if target.const is None else tuple(target.const.tolist())
    return None if sizes is None else p.compute(node.result, forms.RESHAPE, p[x], sizes)


@EMITTERS.register(ops.Unsqueeze)
def unsqueeze(p: NumpyBuilder, node: Node[ops.Unsqueeze]) -> View:
    index = tuple(None if axis in node.op.axes else forms.ALL for axis in range(max(node.op.axes, default=-1) + 1))
    return p.compute(node.result, forms.INDEX, p[node.operands[0]], index)


@EMITTERS.register(ops.Squeeze)
def squeeze(p: NumpyBuilder, node: Node[ops.Squeeze]) -> View:
    return p.compute(node.result, forms.SQUEEZE, p[node.operands[0]], node.op.axes)


@EMITTERS.register(ops.Transpose)
def transpose(p: NumpyBuilder, node: Node[ops.Transpose]) -> View:
    return p.compute(node.result, forms.TRANSPOSE, p[node.operands[0]], node.op.perm)


@EMITTERS.register(ops.Slice)
def static_slice(p: NumpyBuilder, node: Node[ops.Slice]) -> View | None:
    x, starts, stops = node.operands
    if starts.const is None or stops.const is None or not node.op.axes:
        return None
    index: list[tuple[int | None, ...]] = [forms.ALL] * (max(node.op.axes) + 1)
    for axis, start, stop, step in zip(
        node.op.axes, starts.const.tolist(), stops.const.tolist(), node.op.steps, strict=True
    ):
        open_start, open_stop = (start == 0, stop >= ops.END // 2) if step > 0 else (start == -1, stop <= -ops.END // 2)
        index[axis] = None if open_start else start, None if open_stop else stop, None if step == 1 else step
    return p.compute(node.result, forms.INDEX, p[x], tuple(index))


@EMITTERS.register(ops.Gather)
def gather_one(p: NumpyBuilder, node: Node[ops.Gather]) -> View | None:
    x, indices = node.operands
    if indices.const is None or indices.rank:
        return None
    return p.compute(node.result, forms.INDEX, p[x], (*[forms.ALL] * node.op.axis, int(indices.const)))


@EMITTERS.register(ops.Concat)
def concat_in_place(p: NumpyBuilder, node: Node[ops.Concat]) -> View | None:
    """With static offsets, the parts' producers can write straight into the result."""
    axis, shape = node.op.axis, p.known_shape(node.result.type)
    if shape is None or not any(p.can_move(part, node) for part in node.operands):
        return None
    parts = [p[part] for part in node.operands]
    if any(part.rank != len(shape) or not isinstance(part.shape[axis], int) for part in parts):
        return None
    if any(part.shape[:axis] + part.shape[axis + 1 :] != shape[:axis] + shape[axis + 1 :] for part in parts):
        return None
    out = p.alloc(node.result.dtype, shape, name_hint(node.result))
    p.name_last_step()
    start: Dim = 0
    for part in parts:
        if part.shape[axis] != 0:
            p.add(Map(Element(out.sliced(axis, start, part.shape[axis])), Element(part)))
        start += part.shape[axis]
    return out


@EMITTERS.register(ops.MatMulInteger)
def integer_product_by_weights(p: NumpyBuilder, node: Node[ops.MatMulInteger]) -> View | None:
    """The actual sizes of the weights tell how many terms sum exactly."""
    x, weights, *zero_points = node.operands
    fixed = [weights, *zero_points[1:]]
    arrays = [value.const for value in fixed if value.const is not None]
    if weights.rank != 2 or len(arrays) < len(fixed) or not is_filled_weight(weights):
        return None
    floats = p.weights.derive(
        name_hint(weights), quantization.centre_qvalues, *(p[value] for value in fixed), at_load=True
    )
    operands = p[x], floats, *(p[point] for point in zero_points[:1])
    return p.compute(
        node.result, quantization.matmul_centred, *operands, keywords={"span": quantization.exact_span(*arrays)}
    )
