"""What the integer emitters share: the groups that they take, and the quantised values behind an operand."""

from __future__ import annotations

from collections.abc import Container, Sequence

import attrs
import numpy as np

from irc.backends.c.builder import CBuilder
from irc.backends.c.emitters.images import with_four_axes
from irc.backends.c.emitters.integer import kernels
from irc.backends.program.fusion import Layer
from irc.backends.program.names import name_hint
from irc.backends.program.steps import KernelSpec, Parameter
from irc.backends.program.views import View, coalesce, inverse
from irc.ir import Array, DType, Node, Op, Value
from irc.transforms.quantized import Group, Quantized, dequantized, match_group

# Within this factor of 1, the scales' products and ratios stay finite in float32, even times a sum.
_WIDEST_SCALE = 2.0**31


@attrs.frozen(kw_only=True)
class Grouped(Layer):
    """The nodes of a quantised group. With an `addition`, those of the sum of its result and `residual` follow."""

    group: Group
    addition: Group | None = None


def is_unsigned(tensor: Quantized) -> bool:
    return tensor.dtype == DType.UINT8 or tensor.const is not None


def free_group(node: Node[Op], free: Container[Node[Op]]) -> Group | None:
    """The group of a node, if the kernels take its dtypes and scales, and no other step has its later nodes."""
    group = match_group(node)
    if not group or not all(later in free for later in group.nodes[1:]):
        return None
    tensors = (*group.inputs, group.result)
    is_in_range = group.result.scale > 1 / _WIDEST_SCALE and all((x.scale < _WIDEST_SCALE).all() for x in tensors)
    return group if is_in_range and all(map(is_unsigned, tensors)) else None


def grouped(node: Node[Op], free: Container[Node[Op]]) -> Grouped | None:
    group = free_group(node, free)
    return Grouped(group.nodes, group=group) if group else None


def zero_of(tensor: Quantized) -> int:
    return int(tensor.with_dtype(DType.UINT8).zero_point)


def multiplier(scale: Array, group: Group) -> float:
    """What a step of this size is worth in steps of the group's result."""
    return float(np.float32(scale.astype(np.float64) / group.result.scale))


def result_fields(group: Group) -> dict[str, Parameter]:
    low, high = group.clamp
    return {"zero": zero_of(group.result), "low": low, "high": high}


def constant(p: CBuilder, array: Array, hint: str) -> View:
    """A weight that is no value of the graph."""
    return p.weights.add(object(), hint, DType.of(array.dtype), array.shape, array)


def qvalues_of(p: CBuilder, operand: Value) -> View:
    """The uint8 values behind a dequantised operand with one scale."""
    tensor = dequantized(operand)
    assert tensor
    if (stored := tensor.with_dtype(DType.UINT8).const) is not None:
        return constant(p, stored, name_hint(tensor.qvalues))
    # If a step in NumPy lies between a quantised tensor and its reader, C gets floats, which quantise back exactly.
    return p[tensor.qvalues] if p.has(tensor.qvalues) else quantized_view(p, p[operand], tensor)


def quantized_view(p: CBuilder, x: View, tensor: Quantized) -> View:
    fields = {"scale": float(tensor.scale), "zero": zero_of(tensor)}
    return map_rows(p, kernels.QUANTIZE, [x], DType.UINT8, name_hint(tensor.qvalues), **fields)


def map_rows(
    p: CBuilder, kernel: KernelSpec, inputs: Sequence[View], dtype: DType, hint: str, *more: View, **fields: Parameter
) -> View:
    """Calls an elementwise kernel on views of one shape. The result's axes lie as those of the first full one do."""
    full = next((view for view in inputs if 0 not in view.strides), inputs[0])
    order = full.storage_order()
    out = p.alloc(dtype, [full.shape[axis] for axis in order], hint)
    views = [*(p.laid_out(view.transposed(order), "rows") for view in inputs), out]
    sizes, strides = coalesce(out.shape, [view.strides for view in views])
    *rows, out_rows = (with_four_axes(p, view.with_axes(sizes, own)) for view, own in zip(views, strides, strict=True))
    p.call(kernel, *rows, *more, out=out_rows, **fields)
    return out.transposed(inverse(order))
