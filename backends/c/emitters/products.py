"""Dense layers, matrix products and recurrent layers, of float32."""

from __future__ import annotations

import math

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.c.emitters.convolution import layers
from irc.backends.c.emitters.images import bias_of, convolve, residual_of, window_fields, with_four_axes
from irc.backends.c.panels import panels_of, widened
from irc.backends.program.fusion import Layer
from irc.backends.program.maps.products import matrix_operands
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View
from irc.backends.program.weights import is_filled_weight, is_made_at_load
from irc.ir import Node, Op, dims, ops


def _multiply_rows(
    p: CBuilder, x: View, weights: View, out: View, residual: View | None = None, **fields: Parameter
) -> None:
    """`out = x @ weights`, as a 1x1 convolution."""
    p.require_equal([x.shape[-1]], [weights.shape[0]], "the inner sizes of a product differ")
    views = [view for view in (x, out, residual) if view]
    lines = [view.reshaped((1, 1, dims.product(x.shape[:-1]), view.shape[-1])) for view in views]
    images = [line for line in lines if line] if all(lines) else [with_four_axes(p, view) for view in views]
    fields |= window_fields([1]) | {"residual": images[2] if residual else None}
    convolve(p, images[0], weights, 1, images[1], fields)


@EMITTERS.register(ops.Dense, when=is_float32, fusion=layers)
@EMITTERS.register(
    ops.MatMul,
    when=lambda node: is_float32(node) and node.operands[1].rank == 2 and is_filled_weight(node.operands[1]),
    fusion=layers,
)
def dense(p: CBuilder, layer: Layer) -> View:
    x, weights = p[layer.node.operands[0]], p[layer.node.operands[1]]
    out = p.result(layer.result, (*x.shape[:-1], weights.shape[1]))
    x, bias = x.with_axes((*out.shape[:-1], x.shape[-1]), x.strides), bias_of(p, layer, weights.shape[1])
    _multiply_rows(p, x, weights, out, residual_of(p, layer, out), bias=bias, activation=layer.activation)
    return out


@EMITTERS.register(ops.MatMul, when=is_float32)
def matmul(p: CBuilder, node: Node[Op]) -> View:
    given = [p[operand] for operand in node.operands]
    a, b = matrix_operands(p, *((is_made_at_load(x.buffer) and widened(p, x)) or x for x in given))
    out = p.result(node.result, (*a.shape[:-1], b.shape[-1]))
    p.call(kernels.MULTIPLY, with_four_axes(p, a), with_four_axes(p, b), out=with_four_axes(p, out))
    return out


def _is_usual_cell(node: Node[ops.Lstm | ops.Gru]) -> bool:
    op = node.op
    if not is_float32(node) or op.clip != math.inf or op.functions != type(op)().functions:
        return False
    if isinstance(op, ops.Gru):
        return op.linear_before_reset and len(node.operands) == 5
    return op.cell_clip == math.inf and len(node.operands) == 6


@EMITTERS.register(ops.Lstm, ops.Gru, when=_is_usual_cell)
def recurrent(p: CBuilder, node: Node[ops.Lstm | ops.Gru]) -> list[View]:
    x, weights, recurrence, bias, *firsts = (p[operand] for operand in node.operands)
    (steps, batch, _), hidden = x.shape, recurrence.shape[0]
    width, is_gru = node.op.gates * hidden, isinstance(node.op, ops.Gru)
    p.require_equal([weights.shape[1], recurrence.shape[1]], [width, width], "the weights do not match the state")
    biases = p.broadcast(bias, (2, width))
    sums = p.alloc(x.dtype, (steps, batch, width), "gate_sums")
    _multiply_rows(p, x, weights, sums, bias=biases.at(0, 0))
    states = p.alloc(x.dtype, (len(firsts), batch, hidden), "states")
    for index, first in enumerate(firsts):
        p.require_equal(first.shape, (batch, hidden), "a state does not match the input")
        p.assign(states.at(0, index), Element(first))
    panels, outputs = panels_of(p, recurrence), p.result(node.results[0], (steps, batch, hidden))
    recalled_bias = biases.at(0, 1) if is_gru else None
    fields = panels.fields | {"bias": recalled_bias, "reverse": node.op.reverse}
    p.call(kernels.RECUR, sums, panels.words, out=[outputs, states], **fields)
    return [outputs, *(states.at(0, index) for index in range(len(firsts)))]
