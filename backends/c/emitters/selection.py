"""Ops that pick elements or boxes, and random numbers."""

from __future__ import annotations

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.program.maps.indexing import along_axis
from irc.backends.program.maps.shape import sizes_from
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element, Number, Scalar, apply
from irc.backends.program.steps import Map, Reduction
from irc.backends.program.strided import Formula
from irc.backends.program.views import View, dense_strides, inverse
from irc.ir import DType, Node, Op, dims, ops

_HIGHEST = 2**63 - 1


@EMITTERS.register(ops.NonZero)
def nonzero(p: CBuilder, node: Node[Op]) -> View:
    x = p[node.operands[0]]
    flags = p.alloc(DType.BOOL, x.shape, "flags")
    p.assign(flags, apply(ops.Cast(DType.BOOL), Element(x)))
    flags, total = p.reshaped(flags, [dims.product(x.shape)]), p.alloc(DType.INT64, (), "total")
    p.add(Map(Element(total), apply(ops.Cast(DType.INT64), Element(flags)), Reduction("sum", flags.shape)))
    out = p.result(node.result, (p.let(Element(total), "count"), x.rank))
    places = p.alloc(DType.INT64, out.shape[:1], "places")
    p.call(kernels.NONZERO, flags, out=places)
    for axis, stride in enumerate(dense_strides(x.shape)):
        p.assign(out.at(1, axis), apply(ops.Mod(), apply(ops.FloorDiv(), Element(places), stride), x.shape[axis]))
    return out


def _order_key(x: Scalar) -> Scalar:
    """An int64 that sorts as `x` does, with NaN the largest and both zeros equal."""
    if x.dtype == DType.UINT64:
        return apply(ops.Xor(), apply(ops.BitCast(DType.INT64), x), -_HIGHEST - 1)
    if not x.dtype.is_float:
        return apply(ops.Cast(DType.INT64), x)
    wide = apply(ops.Cast(DType.FLOAT64), x)
    magnitude = apply(ops.BitCast(DType.INT64), apply(ops.Abs(), wide))
    key = apply(ops.Where(), apply(ops.Less(), wide, Number(0, DType.FLOAT64)), apply(ops.Neg(), magnitude), magnitude)
    return apply(ops.Where(), apply(ops.IsNan(), wide), _HIGHEST, key)


@EMITTERS.register(ops.TopK)
def top_k(p: CBuilder, node: Node[ops.TopK]) -> list[View]:
    x, axis = p[node.operands[0]], node.op.axis
    count = p.let(p.integers(node.operands[1])[0], "k")
    p.require_at_most(count, x.shape[axis], "k exceeds the axis")
    order = (*(other for other in range(x.rank) if other != axis), axis)
    rows = x.transposed(order)
    keys, key = p.alloc(DType.INT64, rows.shape, "keys"), _order_key(Element(rows))
    p.assign(keys, key if node.op.largest else apply(ops.Not(), key))
    shape = p.fit(node.results[1], [count if other == axis else size for other, size in enumerate(x.shape)])
    picks = p.alloc(DType.INT64, [shape[other] for other in order], name_hint(node.results[1]))
    lead = dims.product(rows.shape[:-1])
    p.call(kernels.TOP_K, p.reshaped(keys, (lead, rows.shape[-1])), out=p.reshaped(picks, (lead, count)))
    indices = picks.transposed(inverse(order))
    values = p.result(node.results[0], indices.shape)
    p.assign(values, along_axis(p, x, indices, axis))
    return [values, indices]


@EMITTERS.register(ops.NonMaxSuppression, when=is_float32)
def suppress(p: CBuilder, node: Node[ops.NonMaxSuppression]) -> View:
    boxes, scores, _, *thresholds = (p[operand] for operand in node.operands)
    images, classes, count = scores.shape
    p.require_equal(boxes.shape, (images, count, 4), "the boxes do not match the scores")
    limit = p.let(apply(ops.Max(), apply(ops.Min(), p.integers(node.operands[2])[0], count), 0), "limit")
    rows = p.alloc(DType.INT64, (images * classes * limit, 3), name_hint(node.result))
    total = p.alloc(DType.INT64, (), "total")
    p.call(kernels.SUPPRESS, boxes, scores, *thresholds, out=[rows, total], limit=limit, eta=node.op.eta)
    return rows.sliced(0, 0, p.let(Element(total), "count"))


@EMITTERS.register(ops.Random, when=lambda node: node.op.dtype != DType.FLOAT16 or node.op.distribution == "normal")
def random(p: CBuilder, node: Node[ops.Random]) -> View | Formula:
    draws = p.alloc(DType.FLOAT32, p.fit(node.result, sizes_from(p, node.operands[0])), name_hint(node.result))
    p.call(kernels.DRAW, out=p.reshaped(draws, [dims.product(draws.shape)]), is_normal=node.op.distribution == "normal")
    return (
        draws
        if node.op.dtype == DType.FLOAT32
        else Formula(draws.shape, apply(ops.Cast(node.op.dtype), Element(draws)))
    )
