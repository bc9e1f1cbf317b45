"""Convolutions, dense layers and matrix products of dequantised operands."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np

from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.c.emitters.images import bias_of, with_four_axes
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import (
    Grouped,
    constant,
    free_group,
    grouped,
    is_unsigned,
    multiplier,
    qvalues_of,
    result_fields,
    zero_of,
)
from irc.backends.c.emitters.integer.products import Product, has_kernel, product
from irc.backends.c.functions import is_activation
from irc.backends.program.fusion import Layer, layer_from, sole_reader
from irc.backends.program.maps.products import matrix_operands
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View
from irc.backends.program.weights import is_weight
from irc.ir import DType, Node, Op, Value, dims, ops
from irc.runtime.c.byte_packing import WORD_BYTES
from irc.transforms.quantized import Group, Quantized, dequantized

# So many products of two values, each less its zero point, always sum within int32.
_DEEPEST_SUM = (2**31 - 1) // 255**2


def _operands(node: Node[Op]) -> tuple[Quantized, Quantized] | None:
    """The input and the weights of a layer whose sums the kernels can compute."""
    x, weights = map(dequantized, node.operands[:2])
    if not x or not weights or not has_kernel(node) or weights.const is None or not weights.const.size:
        return None
    has_one_grid = x.axis is None and bool(x.scale > 0) and x.is_reversible and is_unsigned(x)
    return (x, weights) if has_one_grid and weights.axis in (None, weights.qvalues.rank - 1) else None


def _product(p: CBuilder, node: Node[Op], x: Quantized, weights: Quantized) -> Product:
    assert weights.const is not None
    is_as_stored = weights.const is weights.qvalues.const
    stored = p.weights.of(weights.qvalues) if is_as_stored else constant(p, weights.const, name_hint(weights.qvalues))
    return product(p, node.op, qvalues_of(p, node.operands[0]), zero_of(x), stored, weights.zero_point)


def _requantized_layer(node: Node[Op], free: Container[Node[Op]]) -> Grouped | None:
    """A layer's group, with the sum that alone reads its result if there is one."""
    if not (group := free_group(node, free)):
        return None
    dequantize = sole_reader(group.result.qvalues, free)
    reader = dequantize and isinstance(dequantize.op, ops.Dequantize) and sole_reader(dequantize.result, free)
    if not dequantize or not reader or not isinstance(reader.op, ops.Add):
        return Grouped(group.nodes, group=group)
    addition, own = free_group(reader, free), reader.operands.index(dequantize.result)
    residual = reader.operands[1 - own]
    if addition and residual.type == dequantize.result.type and addition.inputs[own].has_parameters_of(group.result):
        return Grouped((*group.nodes, dequantize, *addition.nodes), residual, group=group, addition=addition)
    return Grouped(group.nodes, group=group)


def _addition_fields(p: CBuilder, group: Group, addition: Group, residual: Value) -> dict[str, Parameter]:
    own, other = addition.inputs if addition.node.operands[1] is residual else addition.inputs[::-1]
    low, high = (qvalue - zero_of(group.result) for qvalue in group.clamp)
    return result_fields(addition) | {
        "residual": qvalues_of(p, residual),
        "residual_zero": zero_of(other),
        "residual_multiplier": multiplier(other.scale, addition),
        "own_multiplier": multiplier(own.scale, addition),
        "fewest_steps": low,
        "most_steps": high,
    }


def _float_layer(node: Node[Any], free: Container[Node[Op]]) -> Layer | None:
    """A layer whose result no `quantize` alone reads, if its sums fit int32 and its scales float32."""
    operands = _operands(node)
    assert operands
    x, weights = operands
    scales = x.scale.astype(np.float64) * weights.scale
    is_in_range = ((scales == 0) | ((scales > np.finfo(np.float32).tiny) & (scales < np.finfo(np.float32).max))).all()
    is_short = dims.at_most(dims.product(node.operands[1].shape[:-1]), _DEEPEST_SUM)
    return layer_from(node, free, is_activation) if is_in_range and is_short else None


@EMITTERS.register(ops.Conv, ops.Dense, ops.MatMul, when=_operands, fusion=_float_layer, first=True)
def layer_to_floats(p: CBuilder, layer: Layer) -> View:
    operands = _operands(layer.node)
    assert operands
    x, weights = operands
    sums = _product(p, layer.node, x, weights)
    out, channels = p.result(layer.result, sums.shape), sums.channels
    scales = constant(p, np.full(channels, x.scale * weights.scale), f"{name_hint(layer.result)}_scales")
    fields = {"bias": bias_of(p, layer, channels), "residual": layer.residual and p[layer.residual]}
    sums.call(p, kernels.SCALE_SUMS, scales, out=out, activation=layer.activation, **fields)
    return out


@EMITTERS.register(ops.Conv, ops.Dense, ops.MatMul, when=_operands, fusion=_requantized_layer, first=True)
def layer_to_qvalues(p: CBuilder, layer: Grouped) -> View:
    group, name = layer.group, name_hint(layer.group.result.qvalues)
    sums = _product(p, layer.node, *group.inputs)
    out, channels = p.result(layer.result, sums.shape), sums.channels
    fields = result_fields(group)
    if layer.addition and layer.residual:
        fields = _addition_fields(p, group, layer.addition, layer.residual)
    if group.bias is not None:
        fields["bias"] = constant(p, np.full(channels, group.bias), f"{name}_bias")
    multipliers = np.full(channels, group.sum_scale / group.result.scale, np.float32)
    sums.call(p, kernels.CONVOLVE_QUANTIZED, constant(p, multipliers, f"{name}_multipliers"), out=out, **fields)
    return out


def is_short_product(node: Node[Op]) -> bool:
    """Of two activations. Dynamic depths are checked when they are known."""
    depth = node.operands[0].shape[-1]
    return not isinstance(depth, int) or 0 < depth <= _DEEPEST_SUM


def _of_two_activations(node: Node[Op], free: Container[Node[Op]]) -> Grouped | None:
    """A stored matrix would be packed anew on each run, so that is left to the layers."""
    is_stored_matrix = node.operands[1].rank == 2 and is_weight(node.operands[1])
    layer = grouped(node, free) if is_short_product(node) and not is_stored_matrix else None
    return layer if layer and all(tensor.axis is None for tensor in layer.group.inputs) else None


def _with_slack(p: CBuilder, x: View) -> View:
    """A copy with room after it, since the kernel reads whole words. The step before mostly writes there itself."""
    p.require_valid(x.shape)
    count = dims.product(x.shape)
    copy = p.reshaped(p.alloc(DType.UINT8, [count + WORD_BYTES], "with_slack").sliced(0, 0, count), x.shape)
    p.assign(copy, Element(x))
    return copy


@EMITTERS.register(ops.MatMul, when=is_float32, fusion=_of_two_activations, first=True)
def multiply(p: CBuilder, layer: Grouped) -> View:
    group, (a, b) = layer.group, (qvalues_of(p, operand) for operand in layer.node.operands)
    depth, (left, right) = a.shape[-1], group.inputs
    p.require_at_most(depth, _DEEPEST_SUM, "a product of 8-bit tensors is too deep for 32-bit sums")
    a, b = matrix_operands(p, p.laid_out(a, "rows"), b)
    out = p.result(layer.result, (*a.shape[:-1], b.shape[-1]))
    fields = {"a_zero": zero_of(left), "b_zero": zero_of(right), "multiplier": multiplier(group.sum_scale, group)}
    a, b, matrices = (with_four_axes(p, view) for view in (a, b, out))
    if depth % WORD_BYTES != 0:
        a = _with_slack(p, a)
    p.call(kernels.MULTIPLY_QUANTIZED, a, b, out=matrices, **result_fields(group), **fields)
    return out
