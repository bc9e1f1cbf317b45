"""Lookups in tables of floats that are stored in 16 bits, or in the panels of the product that shares them."""

from __future__ import annotations

import numpy as np

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder, is_whole_weight
from irc.backends.c.kernels import Format
from irc.backends.c.panels import half_format, may_be_narrow, panels_of, stored
from irc.backends.c.restoration import at_load, note_restoration
from irc.backends.program.maps.indexing import gathered_element
from irc.backends.program.scalars import Element, Number, Subscript, apply
from irc.backends.program.views import View
from irc.backends.program.weights import UNPACKING, array_of, is_filled_weight
from irc.ir import Block, DType, Node, Value, dims, ops
from irc.ir.types import Shape
from irc.runtime.c import formats
from irc.runtime.reference import cast, shape


def _is_float_table(node: Node[ops.Gather]) -> bool:
    """Tables of quantised values have a kernel of their own."""
    table, picks = node.operands
    is_one_row = picks.const is not None and not picks.rank
    if is_one_row or not is_filled_weight(table) or table.dtype not in (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16):
        return False
    while source := table.producer(*UNPACKING):
        if isinstance(source.op, ops.Dequantize):
            return False
        table = source.operands[0]
    return True


def _product_weights(block: Block) -> dict[Shape, list[Value]]:
    by_shape: dict[Shape, list[Value]] = {}
    for node in block:
        weights = node.operands[1] if isinstance(node.op, ops.Dense | ops.MatMul) else None
        if weights and weights.rank == 2 and weights.dtype == DType.FLOAT32 and is_filled_weight(weights):
            by_shape.setdefault(weights.shape, []).append(weights)
    return by_shape


def _tied_weights(p: CBuilder, node: Node[ops.Gather]) -> View | None:
    """The weights of a product that are the table's transpose. Exporters and folding may have made them a copy."""
    assert node.block
    if node.block not in p.product_weights:
        p.product_weights[node.block] = _product_weights(node.block)
    table = p[node.operands[0]]
    candidates = [p[value] for value in p.product_weights[node.block].get(table.shape[::-1], ())]
    if not candidates or not is_whole_weight(table):
        return None
    bits = array_of(table.buffer).astype(np.float32, copy=False).view(np.uint32).T
    for weights in filter(is_whole_weight, candidates):
        own = array_of(weights.buffer).view(np.uint32)
        if np.array_equal(own[:, 0], bits[:, 0]) and np.array_equal(own, bits):
            return weights
    return None


@EMITTERS.register(ops.Gather, when=lambda node: _is_float_table(node) and node.op == ops.Gather(axis=0))
def tied_lookup(p: CBuilder, node: Node[ops.Gather]) -> View | None:
    table, picks = node.operands
    if not (weights := _tied_weights(p, node)):
        return None
    given = p[picks]
    panels, (depth, size) = panels_of(p, weights, in_bfloat16=p.in_bfloat16), weights.shape
    transposed = at_load(p[table], shape.transpose, p.restored[weights], perm=(1, 0))
    note_restoration(p, p[table], at_load(p[table], cast.cast, transposed, dtype=str(table.dtype)))
    # The subscript leads nowhere, but checks the index.
    checked = Element(given, (Subscript(Element(given), size, 0),))
    columns = p.alloc(DType.INT64, given.shape, "columns")
    p.assign(columns, apply(ops.Mod(), apply(ops.Cast(DType.INT64), checked), size))
    rows, count = p.alloc(DType.FLOAT32, (*given.shape, depth), "rows"), dims.product(given.shape)
    flat = p.reshaped(columns, (count,))
    p.call(kernels.TAKE_COLUMNS, panels.words, flat, out=p.reshaped(rows, (count, depth)), **panels.fields)
    if table.dtype == DType.FLOAT32:
        return rows
    out = p.result(node.result, rows.shape)
    p.assign(out, apply(ops.Cast(table.dtype), Element(rows)))
    return out


@EMITTERS.register(ops.Gather, when=lambda node: _is_float_table(node) and node.result.dtype == DType.FLOAT32)
def narrow_lookup(p: CBuilder, node: Node[ops.Gather]) -> View | None:
    table = p[node.operands[0]]
    if not may_be_narrow(table) or not (kind := half_format(table)):
        return None
    bits = stored(p, table, "bits", table.shape, formats.half_bits, table, kind.value, dtype=DType.UINT16)
    note_restoration(p, table, at_load(table, formats.from_half_bits, bits, kind.value))
    element = gathered_element(p, node, bits)
    if kind == Format.FLOAT16:
        value = apply(ops.Cast(DType.FLOAT32), apply(ops.BitCast(DType.FLOAT16), element))
    else:
        shifted = apply(ops.ShiftLeft(), apply(ops.Cast(DType.UINT32), element), Number(16, DType.UINT32))
        value = apply(ops.BitCast(DType.FLOAT32), shifted)
    out = p.result(node.result, element.view.shape)
    p.assign(out, value)
    return out
