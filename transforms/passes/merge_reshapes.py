"""Merging of transposes and reshapes."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, dims, ops
from irc.ir.types import Shape
from irc.transforms.base import define_pass
from irc.transforms.permute import keeps_order, transposed
from irc.transforms.rewrite import RewritePass


@define_pass("merge-reshapes")
class MergeReshapes(RewritePass):
    """Merges chains of transposes and of reshapes, and spares a reshape the computing of its sizes."""

    group = "simplify"
    after = ("canonicalize",)
    before = ("rebuild-sizes",)


def _extra_axes(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of size 1 without which `longer` is `shorter`."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        if shorter[axis - len(extra) :][:1] != (size,):
            extra.append(axis)
    return extra if len(longer) - len(extra) == len(shorter) and all(longer[axis] == 1 for axis in extra) else None


def _without_sizes(b: Builder, x: Value, shape: Shape) -> Value | None:
    """`x` in another shape, by one node at most that reads no computed size."""
    if (axes := _extra_axes(x.shape, shape)) is not None:
        return b.squeeze(x, axes)
    if (axes := _extra_axes(shape, x.shape)) is not None:
        return b.unsqueeze(x, axes)
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    return None if sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes) else b.reshape(x, sizes)


def _only_reshapes(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Transpose):
        return keeps_order(node.operands[0].shape, node.op.perm)
    return isinstance(node.op, ops.Reshaping)


@MergeReshapes.rule(ops.Transpose)
def merge_transposes(node: Node[ops.Transpose], b: Builder) -> Value | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q])"""
    (x,) = node.operands
    return transposed(b, x, node.op.perm) if x.producer(ops.Transpose) else None


@MergeReshapes.rule(ops.Reshaping, ops.Transpose)
def merge_reshapes(node: Node[Op], b: Builder) -> Value | None:
    """reshape(reshape(x, s), t) = reshape(x, t). Squeezes count, and transposes that move only axes of size 1."""
    inner = node.operands[0].node
    if not inner or not _only_reshapes(inner) or not _only_reshapes(node):
        return None
    x = inner.operands[0]
    if merged := _without_sizes(b, x, node.result.shape):
        return merged
    return b.emit(node.op, x, node.operands[1]) if isinstance(node.op, ops.Reshape) else None


@MergeReshapes.rule(ops.Reshape)
def constant_target_shape(node: Node[ops.Reshape], b: Builder) -> Value | None:
    """reshape(x, [n, 4]) = reshape(x, [-1, 4]), which frees the arithmetic that computed n."""
    x, shape = node.operands
    return _without_sizes(b, x, node.result.shape) if shape.const is None else None


@MergeReshapes.rule(ops.Reshape)
def dense_keeps_batch_axes(node: Node[ops.Reshape], b: Builder) -> Value | None:
    """reshape(dense(reshape(x, [-1, k]), w), [*batch, n]) = dense(x, w), for x of shape [*batch, k]."""
    dense = node.operands[0].private_producer(ops.Dense)
    if not dense or not (flatten := dense.operands[0].producer(ops.Reshaping)):
        return None
    x = flatten.operands[0]
    if x.shape[-1:] != flatten.result.shape[-1:] or node.result.shape != (*x.shape[:-1], dense.result.shape[-1]):
        return None
    return b.emit(dense.op, x, *dense.operands[1:]) if dims.at_most(1, x.shape[-1]) else None


@MergeReshapes.rule(ops.Reshape)
def matmul_keeps_batch_axes(node: Node[ops.Reshape], b: Builder) -> Value | None:
    """reshape(matmul(reshape(x, [m * n, i, j]), y), [m, n, i, k]) = matmul(x, reshape(y, [m, n, j, k]))"""
    product = node.operands[0].private_producer(ops.MatMul)
    flatten = product.operands[0].producer(ops.Reshaping) if product else None
    # Several targets take no more than two batch axes.
    if not product or not flatten or node.result.rank != 4:
        return None
    x, (left, right) = flatten.operands[0], product.operands
    if left.rank != 3 or right.rank != 3 or left.shape[0] != right.shape[0]:
        return None
    if x.shape != (*node.result.shape[:2], *left.shape[1:]) or node.result.shape[2:] != product.result.shape[1:]:
        return None
    source = inner.operands[0] if (inner := right.producer(ops.Reshaping)) else right
    shape = (*x.shape[:2], *right.shape[1:])
    if source.shape != shape:
        # Reading the sizes of `x` would hide from other rules that the product is its only user.
        holders = [next(y for y in (source, x, right) if size in y.shape) for size in shape]
        source = b.reshape(source, [b.size(y, y.shape.index(size)) for y, size in zip(holders, shape, strict=True)])
    return b.emit(product.op, x, source)
