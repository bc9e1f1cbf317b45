"""`quantize` and `dequantize` that belong to no group, and the tables that stand in for all between them."""

from __future__ import annotations

from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import constant, map_rows, quantized_view, zero_of
from irc.backends.c.emitters.integer.legality import has_qvalues, moves_qvalues
from irc.backends.c.emitters.integer.tables import table_of
from irc.backends.program.names import name_hint
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, ops
from irc.transforms.quantized import dequantized, quantized


def _is_plain_quantize(node: Node[Op]) -> bool:
    return has_qvalues(quantized(node.result), DType.UINT8) and not moves_qvalues(node)


@EMITTERS.register(ops.Quantize, when=_is_plain_quantize)
def quantize(p: CBuilder, node: Node[Op]) -> View:
    """The float steps that a table replaces have been added already, and go if nothing else reads them."""
    tensor, table, name = quantized(node.result), table_of(node.result), name_hint(node.result)
    assert tensor
    if table and table.source and p.has(table.source):
        entries = constant(p, table.entries, f"{name}_table")
        return map_rows(p, kernels.LOOK_UP, [p[table.source]], DType.UINT8, name, entries)
    return quantized_view(p, p[node.operands[0]], tensor)


@EMITTERS.register(ops.Dequantize, when=lambda node: has_qvalues(dequantized(node.result), DType.UINT8))
def dequantize(p: CBuilder, node: Node[Op]) -> View:
    tensor = dequantized(node.result)
    assert tensor
    fields = {"scale": float(tensor.scale), "x_zero": zero_of(tensor)}
    return map_rows(p, kernels.DEQUANTIZE, [p[tensor.qvalues]], DType.FLOAT32, name_hint(node.result), **fields)
