"""Long sums in short stages. A runtime that adds float32 terms one by one loses the digits of the later ones."""

from __future__ import annotations

import math

from irc.ir import Builder, DType, Node, Op, Value, dims, ops
from irc.ir.sizes import sizes_of
from irc.transforms.decompositions.registry import decomposition

MAX_TERMS = 4096
"""A running sum of so many is off by about one part in a million. One of a 1080p image is off by one in 80."""


def _summed_axes(node: Node[ops.Reduce]) -> list[int]:
    return sorted(axis for axis in node.op.axes if node.operands[0].shape[axis] != 1)


def _is_trailing(node: Node[ops.Reduce]) -> bool:
    shape, axes = node.operands[0].shape, _summed_axes(node)
    return all(axis in axes or shape[axis] == 1 for axis in range(min(axes, default=len(shape)), len(shape)))


def _is_dynamic_sum(node: Node[Op] | None) -> bool:
    if node is None or not isinstance(node.op, ops.ReduceSum | ops.ReduceMean):
        return False
    return not all(isinstance(node.operands[0].shape[axis], int) for axis in node.op.axes)


def is_long_sum(node: Node[ops.Reduce]) -> bool:
    """Whether a sum or mean may have too many terms, and stages could shorten it."""
    (x,), axes = node.operands, _summed_axes(node)
    if not isinstance(node.op, ops.ReduceSum | ops.ReduceMean) or x.dtype not in (DType.FLOAT16, DType.FLOAT32):
        return False
    terms = dims.product(x.shape[axis] for axis in axes)
    if isinstance(terms, int):
        return terms > MAX_TERMS
    # One dynamic axis of several is the side of an image, and so short.
    is_one_side = any(map(_is_dynamic_sum, [x.node, *node.result.users]))
    return len(axes) > 1 or not (is_one_side or _is_trailing(node))


def is_long_outer_sum(node: Node[ops.Reduce]) -> bool:
    """Along the last axes, most runtimes keep many partial sums by themselves."""
    return is_long_sum(node) and not _is_trailing(node)


def sum_in_stages(node: Node[ops.Reduce], b: Builder) -> Value | None:
    """sum(x) = sum(sum(x)), axis by axis or block by block. A dynamic axis, which has no blocks, moves to the end."""
    if not is_long_sum(node):
        return None
    op, x = node.op, b.cast(node.operands[0], DType.FLOAT32)
    *earlier, last = _summed_axes(node)
    size = x.shape[last]
    if earlier:
        inner = b.emit(op.replace(axes=tuple(axis for axis in op.axes if axis >= last)), x)
        result = b.emit(op.replace(axes=tuple(axis for axis in op.axes if axis < last)), inner)
    elif isinstance(size, int):
        result = b.emit(ops.ReduceSum(op.axes, op.keepdims), _block_sums(b, x, last, size))
        result = b.div(result, size) if isinstance(op, ops.ReduceMean) else result
    else:
        kept = [axis for axis in range(x.rank) if axis not in op.axes]
        result = b.emit(type(op)(tuple(range(len(kept), x.rank))), b.transpose(x, [*kept, *op.axes]))
        result = b.unsqueeze(result, op.axes if op.keepdims else ())
    return b.cast(result, node.result.dtype)


def _block_sums(b: Builder, x: Value, axis: int, size: int) -> Value:
    block = min(math.isqrt(size), MAX_TERMS)
    padded = b.pad(x, [(0, -size % block if other == axis else 0) for other in range(x.rank)])
    sizes = sizes_of(b, x)
    sizes[axis : axis + 1] = [math.ceil(size / block), block]
    return b.emit(ops.ReduceSum((axis + 1,)), b.reshape(padded, sizes))


@decomposition(ops.ReduceSum, ops.ReduceMean)
def outer_sum_in_stages(node: Node[ops.Reduce], b: Builder) -> Value | None:
    """sum(x) = sum(sum(x)), along other axes than the last"""
    return sum_in_stages(node, b) if is_long_outer_sum(node) else None


def has_long_window(op: ops.Pool) -> bool:
    return isinstance(op, ops.AvgPool) and max(op.window) < math.prod(op.window) > MAX_TERMS


@decomposition(ops.AvgPool)
def average_in_stages(node: Node[ops.AvgPool], b: Builder) -> Value | None:
    """avg_pool(x) = avg_pool(avg_pool(x)), axis by axis"""
    op, (x,) = node.op, node.operands
    if not has_long_window(op):
        return None
    axes = range(len(op.window))
    for axis in axes:
        geometry = {
            name: tuple(getattr(op, name)[axis] if other == axis else 1 for other in axes)
            for name in ("window", "strides", "dilations")
        }
        pads = op.pads if isinstance(op.pads, str) else tuple(op.pads[axis] if a == axis else (0, 0) for a in axes)
        x = b.emit(op.replace(pads=pads, **geometry), x)
    return x
