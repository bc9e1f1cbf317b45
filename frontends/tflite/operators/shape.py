"""Operators that read a shape, or create, rearrange or cut a tensor."""

from __future__ import annotations

from irc.formats import tflite
from irc.frontends.guards import natural
from irc.frontends.lowering import Unsupported, normalise_axis, static_axis, static_ints
from irc.frontends.slicing import (
    BACKWARD,
    crop_from_batch,
    pad_to_batch,
    split_by_sizes,
    split_evenly,
    take_block,
    take_spans,
    take_strided,
    unstack,
)
from irc.frontends.tflite.lowering import SourceNode, lowering, on_quantized
from irc.frontends.tflite.operators.common import fused
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import broadcast_sizes, draw_classes, filled, reverse_rows, squeeze_ones, stack
from irc.ir.sizes import as_indices, as_size


@on_quantized("SHAPE")
def shape(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.cast(b.shape(x), node.dtype)


@on_quantized("RANK")
def rank(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.const(x.rank, DType.INT32)


@on_quantized("RESHAPE")
def reshape(b: Builder, node: SourceNode, x: Value, sizes: Value | None = None) -> Value:
    """Old files give the shape as an option, in which `[0]` stands for a scalar."""
    if sizes is not None and sizes.rank == 1 and sizes.dtype == DType.INT32:
        return b.reshape(x, sizes)
    return b.reshape(x, [] if node["new_shape"] == [0] else node["new_shape"])


@on_quantized("EXPAND_DIMS")
def expand_dims(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    return b.unsqueeze(x, [static_axis(axis, x.rank + 1)])


@on_quantized("SQUEEZE")
def squeeze(b: Builder, node: SourceNode, x: Value) -> Value:
    axes = {normalise_axis(axis, x.rank) for axis in node["squeeze_dims"]}
    return b.squeeze(x, axes) if axes else squeeze_ones(b, x, node.operator.name)


@on_quantized("TRANSPOSE")
def transpose(b: Builder, node: SourceNode, x: Value, permutation: Value) -> Value:
    return b.transpose(x, [normalise_axis(axis, x.rank) for axis in static_ints(permutation, "the permutation")])


@on_quantized("BROADCAST_TO")
def broadcast_to(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    return b.expand(x, sizes)


@lowering("BROADCAST_ARGS")
def broadcast_args(b: Builder, node: SourceNode, first: Value, second: Value) -> Value:
    return broadcast_sizes(b, first, second)


@on_quantized("TILE")
def tile(b: Builder, node: SourceNode, x: Value, repeats: Value) -> Value:
    return b.emit(ops.Tile(), x, repeats)


@lowering("CONCATENATION")
def concatenation(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    """The parts may have scales of their own."""
    return fused(b, node, b.concat([first, *rest], normalise_axis(node["axis"], first.rank)))


@on_quantized("PACK")
def pack(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    return stack(b, [first, *rest], normalise_axis(node["axis"], first.rank + 1))


@on_quantized("UNPACK")
def unpack(b: Builder, node: SourceNode, x: Value) -> list[Value]:
    return unstack(b, x, normalise_axis(node["axis"], x.rank), len(node.operator.outputs))


@on_quantized("SPLIT")
def split_(b: Builder, node: SourceNode, axis: Value, x: Value) -> list[Value]:
    return split_evenly(b, x, static_axis(axis, x.rank), len(node.operator.outputs))


@on_quantized("SPLIT_V")
def split_v(b: Builder, node: SourceNode, x: Value, sizes: Value, axis: Value) -> list[Value]:
    checks.check_shape(sizes, (len(node.operator.outputs),), "the sizes")
    return split_by_sizes(b, x, static_axis(axis, x.rank), sizes)


@on_quantized("SLICE")
def slice_(b: Builder, node: SourceNode, x: Value, begin: Value, size: Value) -> Value:
    return take_block(b, x, begin, size)


@on_quantized("STRIDED_SLICE")
def strided_slice(b: Builder, node: SourceNode, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    """With `offset`, `end` holds the lengths."""
    if masked := node["begin_mask"] & node["shrink_axis_mask"]:  # in TensorFlow, an index ignores the mask
        entries = range(len(checks.sizes_in(begin, "begin")))
        begin = b.mul(begin, b.const([1 - (masked >> entry & 1) for entry in entries], begin.dtype))
    if not node["offset"]:
        return take_strided(b, x, begin, end, strides, node.__getitem__)
    if any(node[f"{mask}_mask"] for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")):
        raise Unsupported("offset together with a mask")
    if set(static_ints(strides, "the strides")) != {1}:
        raise Unsupported("offset together with strides")
    sizes = b.cast(b.shape(x), begin.dtype)
    return take_block(b, x, b.where(b.emit(ops.Less(), begin, 0), b.add(begin, sizes), begin), end)


@on_quantized("REVERSE_V2")
def reverse(b: Builder, node: SourceNode, x: Value, axes: Value) -> Value:
    return take_spans(b, x, {normalise_axis(axis, x.rank): BACKWARD for axis in static_ints(axes, "the axes")})


@on_quantized("REVERSE_SEQUENCE")
def reverse_sequence(b: Builder, node: SourceNode, x: Value, lengths: Value) -> Value:
    return reverse_rows(b, x, lengths, node["batch_dim"], node["seq_dim"])


@lowering("PAD", "PADV2")
def pad(b: Builder, node: SourceNode, x: Value, amounts: Value, value: Value | None = None) -> Value:
    fill = [b.reshape(value, [])] if value else []
    return b.emit(ops.Pad(), x, natural(b, as_indices(b, amounts), "a padding"), *fill)


@on_quantized("MIRROR_PAD")
def mirror_pad(b: Builder, node: SourceNode, x: Value, amounts: Value) -> Value:
    is_reflection = node.choice("mode", tflite.MIRROR_PAD_MODES) == "REFLECT"
    return b.emit(ops.Pad("reflect" if is_reflection else "symmetric"), x, amounts)


@on_quantized("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def move_depth(b: Builder, node: SourceNode, x: Value) -> Value:
    kind = ops.DepthToSpace if node.op == "DEPTH_TO_SPACE" else ops.SpaceToDepth
    return b.emit(kind(node["block_size"]), x)


@lowering("SPACE_TO_BATCH_ND")
def space_to_batch(b: Builder, node: SourceNode, x: Value, block: Value, paddings: Value) -> Value:
    return pad_to_batch(b, x, block, paddings)


@on_quantized("BATCH_TO_SPACE_ND")
def batch_to_space(b: Builder, node: SourceNode, x: Value, block: Value, crops: Value) -> Value:
    return crop_from_batch(b, x, block, crops)


@on_quantized("FILL")
def fill(b: Builder, node: SourceNode, sizes: Value, value: Value) -> Value:
    return b.expand(b.reshape(value, []), sizes)


@on_quantized("ZEROS_LIKE")
def zeros_like(b: Builder, node: SourceNode, x: Value) -> Value:
    return filled(b, b.shape(x), 0, x.dtype)


@lowering("RANGE")
def range_(b: Builder, node: SourceNode, start: Value, stop: Value, step: Value) -> Value:
    return b.emit(ops.Range(), *(b.reshape(bound, []) for bound in (start, stop, step)))


@lowering("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random(b: Builder, node: SourceNode, sizes: Value) -> Value:
    return b.emit(ops.Random("uniform" if node.op == "RANDOM_UNIFORM" else "normal"), sizes)


@lowering("MULTINOMIAL")
def multinomial(b: Builder, node: SourceNode, logits: Value, count: Value) -> Value:
    return b.cast(draw_classes(b, logits, as_size(b, count)), node.dtype)
