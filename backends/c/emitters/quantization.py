"""Dynamic quantisation, and exact products with 8-bit weights."""

from __future__ import annotations

import numpy as np

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.program.scalars import Number, Scalar, apply
from irc.backends.program.views import Recipe, View
from irc.backends.program.weights import array_of, is_filled_weight
from irc.ir import DType, Node, Op, dims, ops
from irc.runtime.c import packing
from irc.runtime.c.packing import PANEL_WIDTH


@EMITTERS.register(ops.DynamicQuantize)
def dynamic_quantize(p: CBuilder, node: Node[Op]) -> list[View]:
    x = p[node.operands[0]]
    flat = p.laid_out(p.reshaped(x, [dims.product(x.shape)]), "contiguous")
    codes, scale, zero_point = (p.result(value, x.shape[: value.rank]) for value in node.results)
    p.call(kernels.QUANTIZE_DYNAMICALLY, flat, out=[p.reshaped(codes, flat.shape), scale, zero_point])
    return [codes, scale, zero_point]


def _has_byte_weights(node: Node[Op]) -> bool:
    _, weights, *zero_points = node.operands
    has_one_zero_point = all(size == 1 for point in zero_points[:1] for size in point.shape)
    return weights.rank == 2 and has_one_zero_point and all(map(is_filled_weight, (weights, *zero_points[1:])))


def _unsigned(code: Scalar) -> Scalar:
    """Signed codes move up by 128, which keeps their distance from a zero point."""
    if code.dtype == DType.UINT8:
        return code
    return apply(ops.Xor(), apply(ops.BitCast(DType.UINT8), code), Number(0x80, DType.UINT8))


@EMITTERS.register(ops.MatMulInteger, when=_has_byte_weights)
def integer_product(p: CBuilder, node: Node[Op]) -> View:
    data, weights, *zero_points = node.operands
    x, fixed = p[data], [p.weights.of(value) for value in (weights, *zero_points[1:])]
    (depth, columns), name = fixed[0].shape, fixed[0].buffer.name
    p.require_equal([x.shape[-1]], [depth], "the inner sizes of a product differ")
    if data.dtype == DType.INT8:
        x = p.alloc(DType.UINT8, x.shape, "unsigned")
        p.assign(x, _unsigned(p.element(data, x.shape)))
    zero_point = p.alloc(DType.UINT8, (), "zero_point")
    given = zero_points[0] if zero_points else None
    p.assign(
        p.reshaped(zero_point, given.shape if given else ()),
        _unsigned(p.element(given, given.shape) if given else Number(0, data.dtype)),
    )

    shape = (1, dims.ceildiv(columns, PANEL_WIDTH), dims.ceildiv(depth, 4), PANEL_WIDTH)
    panels = p.weights.derive(f"{name}_panels", packing.pack_bytes, fixed[0], dtype=DType.INT32, shape=shape)
    p.restorations[fixed[0].buffer] = Recipe(
        packing.unpack_bytes, (panels, fixed[0].shape, weights.dtype), at_load=True
    )
    sums = p.weights.derive(f"{name}_sums", packing.centred_sums, *fixed, dtype=DType.INT32, shape=(columns,))
    zeros = p.weights.derive(f"{name}_zeros", packing.signed_zero_points, *fixed, dtype=DType.INT32, shape=(columns,))
    count = dims.product(x.shape[:-1])
    rows, out = p.laid_out(p.reshaped(x, (count, depth)), "contiguous"), p.result(node.result, (*x.shape[:-1], columns))
    weight_zeros = zeros if np.any(array_of(zeros.buffer)) else None
    p.call(
        kernels.MULTIPLY_BYTES,
        rows,
        zero_point,
        panels,
        sums,
        out=p.reshaped(out, (count, columns)),
        weight_zeros=weight_zeros,
    )
    return out
