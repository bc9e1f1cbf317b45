"""Ops that read a shape or rearrange a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import Fork, SourceNode
from irc.frontends.onnx.ops.common import as_matrix, moves_data, natural_axes, scalar, size_vector
from irc.ir import Builder, Dim, DType, InferenceError, Value, checks, dims, ops
from irc.ir.sizes import elements, size_of


@moves_data("Identity")
def identity(b: Builder, node: SourceNode) -> Value:
    return node.input()


@moves_data("Shape")
def shape(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    axes = range(x.rank)[node.get("start") : node.get("end")]
    return b.shape(x) if len(axes) == x.rank else b.slice(b.shape(x), 0, axes.start, axes.stop)


@moves_data("Size")
def size(b: Builder, node: SourceNode) -> Value:
    return size_of(b, node.input(), *range(node.input().rank))


@moves_data("Reshape")
def reshape(b: Builder, node: SourceNode) -> Value:
    x, target = node.input(0), size_vector(node.input(1))
    known = checks.sizes_in(target, "the shape")
    doubtful: list[int] = []
    if not node.get("allowzero"):
        pairs = list(enumerate(zip(known, x.shape, strict=False)))
        target = _copying_zeros(b, x, target, [axis for axis, (size, _) in pairs if size in (0, None)])
        # A formula is taken at its word where possible, so that it stays symbolic. If it comes to 0, copying another
        # size for it succeeds only where a -1 takes up the emptiness.
        doubtful = [axis for axis, (size, own) in pairs if -1 in known and _may_vanish_alone(size, own)]
    if -1 not in known or (x.static_shape is not None and not doubtful):
        return b.reshape(x, target)
    # A -1 is ambiguous once another size is 0, so state the size where it is static.
    open_axis = known.index(-1)
    if not isinstance(rest := ops.Reshape().infer(x, target).shape[open_axis], int):
        return b.reshape(x, _copying_zeros(b, x, target, doubtful))
    sizes = elements(b, target, "the shape")
    sizes[open_axis] = rest
    for axis in doubtful:  # later layers need the static size, which the copy would cloud
        agrees = b.emit(ops.Or(), b.emit(ops.NotEqual(), sizes[axis], 0), b.emit(ops.Equal(), size_of(b, x, axis), 0))
        x = b.emit(ops.Guard(f"Reshape {node.name!r} has a size of 0; give such sizes with --input-shape"), x, agrees)
    return b.reshape(x, b.sizes(sizes))


def _copying_zeros(b: Builder, x: Value, target: Value, axes: Sequence[int]) -> Value:
    """The target with the size of `x` for a 0 on any of these axes."""
    if not axes:
        return target
    sizes = elements(b, target, "the shape")
    for axis in axes:
        own, given = b.size(x, axis), sizes[axis]
        sizes[axis] = own if isinstance(given, int) else b.where(b.emit(ops.Equal(), given, 0), own, given)
    return b.sizes(sizes)


def _may_vanish_alone(size: Dim | None, own: Dim) -> bool:
    """Whether `size` is a formula that can be 0 while `own` is not."""
    if size is None or isinstance(size, int) or size == own or dims.equal(size, 0) is False:
        return False
    names = dims.symbols(size)
    needs_a_zero = dims.at_most(1, dims.substitute(size, {name: dims.symbol(name) + 1 for name in names}))
    return not needs_a_zero or any(dims.substitute(own, {name: 0}) != 0 for name in names)


@moves_data("Flatten")
def flatten(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    return as_matrix(b, x, x.rank if node.get("axis", 1) == x.rank else node.axis(1))


@moves_data("Squeeze")
def squeeze(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    if axes := node.ints("axes", 1):
        return b.squeeze(x, set(natural_axes(axes, x.rank)))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    match [axis for axis, size in enumerate(x.shape) if dims.equal(size, 1) is None]:
        case []:
            return b.squeeze(x, ones)
        case [axis]:
            is_one = b.emit(ops.Equal(), size_of(b, x, axis), 1)
            raise Fork(is_one, lambda: [b.squeeze(x, [*ones, axis])], lambda: [b.squeeze(x, ones)])
    raise Unsupported("without axes, the rank of its result depends on dynamic sizes; try --input-shape")


@moves_data("Unsqueeze")
def unsqueeze(b: Builder, node: SourceNode) -> Value:
    x, axes = node.input(), node.ints("axes", 1)
    if axes is None:
        raise InferenceError("it has no axes")
    return b.unsqueeze(x, natural_axes(axes, x.rank + len(axes)))


@moves_data("Transpose")
def transpose(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    return b.transpose(x, natural_axes(node.get("perm") or reversed(range(x.rank)), x.rank))


@moves_data("Expand")
def expand(b: Builder, node: SourceNode) -> Value:
    return b.expand(node.input(0), size_vector(node.input(1)))


@moves_data("Tile")
def tile(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Tile(), node.input(0), b.reshape(node.input(1), [node.input(0).rank]))


@moves_data("Concat")
def concat(b: Builder, node: SourceNode) -> Value:
    return b.concat(node.operands, node.axis(node["axis"]))


@moves_data("Split")
def split(b: Builder, node: SourceNode) -> list[Value]:
    x, axis, count = node.input(), node.axis(0), node.output_count
    if given := node.optional(1) or node.get("split"):
        sizes = b.reshape(b.sizes(given), [count])
    else:
        total = size_of(b, x, axis)
        chunk = b.emit(ops.FloorDiv(), b.add(total, count - 1) if node.opset >= 18 else total, count)
        last = b.sub(total, b.mul(chunk, count - 1)) if node.opset >= 18 else chunk
        sizes = b.sizes([*[chunk] * (count - 1), last])
    return b.emit_all(ops.Split(axis), x, sizes)


@moves_data("Pad")
def pad(b: Builder, node: SourceNode) -> Value:
    x, mode = node.input(), node.get("mode", "constant")
    checks.require(mode in ("constant", "reflect", "edge", "wrap"), f"unknown mode {mode!r}")
    if node.opset < 11:
        pads, fill = b.sizes(node["pads"]), b.const(node["value"], x.dtype) if node.get("value") else None
    else:
        pads, fill = node.input(1), node.optional(2)
    listed = node.ints("axes", 3)
    axes = range(x.rank) if listed is None else natural_axes(listed, x.rank)
    amounts = b.transpose(b.reshape(pads, [2, len(axes)]), [1, 0])
    if listed is not None:
        rows = np.array([axes.index(axis) if axis in axes else len(axes) for axis in range(x.rank)], np.int64)
        amounts = b.emit(ops.Gather(), b.concat([amounts, b.const([[0, 0]], DType.INT64)], 0), rows)
    fills = [scalar(b, fill)] if fill and mode == "constant" and fill.shape != (0,) else []
    return b.emit(ops.Pad(mode), x, amounts, *fills)


@moves_data("DepthToSpace", "SpaceToDepth")
def move_blocks(b: Builder, node: SourceNode) -> Value:
    x, block = node.input(), node["blocksize"]
    channels_lead = {"DCR": False, "CRD": True}[node.get("mode", "DCR")]
    if node.op == "DepthToSpace":
        x = _swap_channel_factors(b, x, block**2, leads=False) if channels_lead else x
        return b.emit(ops.DepthToSpace(block, layout="channels_first"), x)
    x = b.emit(ops.SpaceToDepth(block, layout="channels_first"), x)
    return _swap_channel_factors(b, x, block**2, leads=True) if channels_lead else x


def _swap_channel_factors(b: Builder, x: Value, factor: int, leads: bool) -> Value:
    """Read an image's channels as a matrix with `factor` rows, or columns, and transpose it."""
    checks.check_rank(x, 4, "the input")
    other = b.emit(ops.FloorDiv(), size_of(b, x, 1), factor)
    matrix: list[int | Value] = [factor, other] if leads else [other, factor]
    split = b.reshape(x, [b.size(x, 0), *matrix, b.size(x, 2), b.size(x, 3)])
    return b.reshape(b.transpose(split, [0, 2, 1, 3, 4]), b.shape(x))
