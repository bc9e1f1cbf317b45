"""Ops that read a shape or rearrange a tensor."""

from __future__ import annotations

import numpy as np

from irc.frontends.lowering import normalise_axis, static_axis, static_ints
from irc.frontends.slicing import split_by_sizes, split_evenly, unstack
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.frontends.tensorflow.ops.common import as_vector, conjugate
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import broadcast_sizes, squeeze_ones, stack
from irc.ir.sizes import as_indices, element_count, positions


@lowering("Shape", "ShapeN")
def shape(b: Builder, node: SourceNode, first: Value, *rest: Value) -> list[Value]:
    return [b.cast(b.shape(x), node.dtype("out_type", DType.INT32)) for x in (first, *rest)]


@lowering("Size")
def size(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.cast(element_count(b, x), node.dtype("out_type", DType.INT32))


@lowering("Rank")
def rank(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.const(x.rank, DType.INT32)


@lowering("EnsureShape")
def ensure_shape(b: Builder, node: SourceNode, x: Value) -> Value:
    """Makes the declared sizes static."""
    declared = node.shape("shape")
    if declared is None:
        return x
    checks.check_rank(x, len(declared), "the input")
    sizes = tuple(actual if size is None else size for size, actual in zip(declared, x.shape, strict=True))
    checks.check_shape(x, sizes, "the input")
    if sizes == x.shape:
        return x
    return b.reshape(x, [b.size(x, axis) if size is None else size for axis, size in enumerate(declared)])


@lowering("BroadcastArgs")
def broadcast_args(b: Builder, node: SourceNode, first: Value, second: Value) -> Value:
    return broadcast_sizes(b, first, second)


@lowering("BroadcastTo")
def broadcast_to(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    return b.expand(x, sizes)


@lowering("Reshape")
def reshape(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    return b.reshape(x, as_vector(b, sizes))


@lowering("ExpandDims")
def expand_dims(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    return b.unsqueeze(x, [static_axis(axis, x.rank + 1)])


@lowering("Squeeze")
def squeeze(b: Builder, node: SourceNode, x: Value) -> Value:
    if axes := node.integers("squeeze_dims", ()):
        return b.squeeze(x, {normalise_axis(axis, x.rank) for axis in axes})
    return squeeze_ones(b, x, node.name)


@lowering("Transpose")
def transpose(b: Builder, node: SourceNode, x: Value, permutation: Value) -> Value:
    return b.transpose(x, [normalise_axis(axis, x.rank) for axis in static_ints(permutation, "the permutation")])


@lowering("ConjugateTranspose")
def conjugate_transpose(b: Builder, node: SourceNode, x: Value, permutation: Value) -> Value:
    return conjugate(b, transpose(b, node, x, permutation))


@lowering("InvertPermutation")
def invert_permutation(b: Builder, node: SourceNode, x: Value) -> Value:
    checks.check_rank(x, 1, "the permutation")
    return b.emit(ops.ScatterElements(0), x, x, b.cast(positions(b, b.size(x, 0)), x.dtype))


@lowering("Tile")
def tile(b: Builder, node: SourceNode, x: Value, repeats: Value) -> Value:
    return b.emit(ops.Tile(), x, repeats)


@lowering("Concat")
def concat(b: Builder, node: SourceNode, axis: Value, first: Value, *rest: Value) -> Value:
    return b.concat([first, *rest], static_axis(axis, first.rank))


@lowering("ConcatV2")
def concat_v2(b: Builder, node: SourceNode, first: Value, second: Value, *rest: Value) -> Value:
    operands = [first, second, *rest]
    return concat(b, node, operands[-1], *operands[:-1])


@lowering("Pack")
def pack(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    return stack(b, [first, *rest], normalise_axis(node.integer("axis", 0), first.rank + 1))


@lowering("Unpack")
def unpack(b: Builder, node: SourceNode, x: Value) -> list[Value]:
    return unstack(b, x, normalise_axis(node.integer("axis", 0), x.rank), node.integer("num"))


@lowering("Split")
def split_(b: Builder, node: SourceNode, axis: Value, x: Value) -> list[Value]:
    return split_evenly(b, x, static_axis(axis, x.rank), node.integer("num_split"))


@lowering("SplitV")
def split_v(b: Builder, node: SourceNode, x: Value, sizes: Value, axis: Value) -> list[Value]:
    return split_by_sizes(b, x, static_axis(axis, x.rank), sizes)


@lowering("Pad", "PadV2")
def pad(b: Builder, node: SourceNode, x: Value, amounts: Value, value: Value | None = None) -> Value:
    if amounts.const is not None:
        checks.require(np.all(amounts.const >= 0), "the paddings must not be negative")
    return b.emit(ops.Pad(), x, as_indices(b, amounts), *([value] if value else []))


@lowering("MirrorPad")
def mirror_pad(b: Builder, node: SourceNode, x: Value, amounts: Value) -> Value:
    op = node.choice("mode", {"REFLECT": ops.Pad("reflect"), "SYMMETRIC": ops.Pad("symmetric")})
    return b.emit(op, x, amounts)
