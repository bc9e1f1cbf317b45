"""Reductions, norms and softmax of float32. They work in whatever order the axes of their operand lie."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element, Scalar, apply
from irc.backends.program.strided import Formula
from irc.backends.program.views import View, inverse
from irc.ir import Dim, Node, Value, dims, ops


@attrs.frozen
class _Split:
    """An order of a tensor's axes in which some lie together, between outer and inner ones."""

    outer: tuple[int, ...]
    middle: tuple[int, ...]
    inner: tuple[int, ...]

    @classmethod
    def of(cls, x: View, axes: Sequence[int], allows_inner: bool = True) -> _Split:
        """The order in memory if that will do, and else the one with `axes` last."""
        order = x.storage_order()
        middle, others = (tuple(axis for axis in order if (axis in axes) == wanted) for wanted in (True, False))
        first = next((at for at, axis in enumerate(order) if axis in axes and x.shape[axis] != 1), x.rank)
        outer = tuple(axis for axis in others if order.index(axis) < first)
        split = cls(outer, middle, others[len(outer) :])
        return split if allows_inner and x.transposed(split.order).is_contiguous else cls(others, middle, ())

    @property
    def order(self) -> tuple[int, ...]:
        return *self.outer, *self.middle, *self.inner

    def sizes(self, x: View) -> tuple[Dim, ...]:
        return tuple(dims.product(x.shape[axis] for axis in axes) for axes in (self.outer, self.middle, self.inner))

    def apply(self, p: CBuilder, x: View) -> View:
        return p.reshaped(p.laid_out(x.transposed(self.order), "contiguous"), self.sizes(x))

    def alloc(self, p: CBuilder, result: Value, shape: Sequence[Dim]) -> View:
        """Room for a result whose axes lie in this order."""
        stored = p.alloc(result.dtype, [shape[axis] for axis in self.order], name_hint(result))
        return stored.transposed(inverse(self.order))


@EMITTERS.register(ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, when=is_float32)
def reduce(p: CBuilder, node: Node[ops.Reduce]) -> View:
    x, axes = p[node.operands[0]], node.op.axes
    split = _Split.of(x, axes)
    rows, (outer, count, inner) = split.apply(p, x), split.sizes(x)
    out = split.alloc(p, node.result, [1 if axis in axes else size for axis, size in enumerate(x.shape)])
    divisor, takes_maximum = count if isinstance(node.op, ops.ReduceMean) else 1, isinstance(node.op, ops.ReduceMax)
    flat = p.reshaped(out.transposed(split.order), (outer, inner))
    p.call(kernels.REDUCE, rows, out=flat, divisor=divisor, takes_maximum=takes_maximum)
    return out if node.op.keepdims else out.transposed([axis for axis in range(x.rank) if axis not in axes])


@EMITTERS.register(ops.Softmax, when=is_float32)
def softmax(p: CBuilder, node: Node[ops.Softmax]) -> View:
    x = p[node.operands[0]]
    split = _Split.of(x, [node.op.axis], allows_inner=False)
    rows, out = split.apply(p, x), split.alloc(p, node.result, x.shape)
    p.call(kernels.SOFTMAX, rows.at(2, 0), out=split.apply(p, out).at(2, 0))
    return out


@EMITTERS.register(ops.LayerNorm, ops.RmsNorm, when=is_float32)
def norm(p: CBuilder, node: Node[ops.Norm]) -> View | Formula:
    x, *given = (p[operand] for operand in node.operands)
    split, parameters = _Split.of(x, node.op.axes), [p.broadcast(view, x.shape) for view in given]
    others = (*split.outer, *split.inner)
    is_along_middle = all(view.strides[axis] == 0 or x.shape[axis] == 1 for view in parameters for axis in others)
    vectors = [p.reshaped(view.transposed(split.middle), split.sizes(x)[1:2]) for view in parameters if is_along_middle]
    rows, out = split.apply(p, x), split.alloc(p, node.result, x.shape)
    fields = dict(zip(("scale", "bias"), vectors, strict=False))
    centres = isinstance(node.op, ops.LayerNorm)
    p.call(kernels.NORMALIZE, rows, out=split.apply(p, out), centres=centres, epsilon=node.op.epsilon, **fields)
    if is_along_middle:
        return out
    body: Scalar = Element(out)
    for op, view in zip((ops.Mul(), ops.Add()), parameters, strict=False):
        body = apply(op, body, Element(view))
    return Formula(out.shape, body)
