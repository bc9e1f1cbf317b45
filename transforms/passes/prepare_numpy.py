"""Rewrites that bring ops onto the fast kernels of the `numpy` target."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import Array, Builder, Dim, DType, Node, Value, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.decompositions.normalization import batch_norm
from irc.transforms.rewrite import RewritePass


@define_pass("prepare-numpy")
class PrepareNumpy(RewritePass):
    """Turns batch norms and transposed convolutions into what the `numpy` target runs fastest."""

    numerics = Numerics.REASSOCIATING
    automatic = False
    after = ("layout",)
    before = ("simplify", "fuse-activations", "lower")


PrepareNumpy.rule(ops.BatchNorm)(batch_norm)


def _filters(node: Node[ops.Conv] | Node[ops.ConvTranspose]) -> Array | None:
    """The weights of a convolution that the fast kernels could take."""
    op, weights = node.op, node.operands[1]
    is_supported = op.layout == "channels_last" and not isinstance(op.pads, str) and weights.rank <= 4
    has_weights = weights.dtype == DType.FLOAT32 and all(weights.static_shape or [0])
    return weights.const if is_supported and has_weights else None


def _pads(op: ops.Windowed) -> list[tuple[int, int]]:
    assert not isinstance(op.pads, str)
    return list(op.pads)


@PrepareNumpy.rule(ops.Conv)
def drop_padding_taps(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv(x, w, pads) = conv(x, w less its taps that only ever meet padding, smaller pads)"""
    op, (x, _, *bias) = node.op, node.operands
    if (filters := _filters(node)) is None:
        return None
    kept, pads = [], []
    for axis, (before, after) in enumerate(_pads(op)):
        size, step, taps = x.shape[axis + 1], op.dilations[axis], filters.shape[axis]
        first, last = _idle_taps(size, before, after, step, taps)
        kept.append(slice(first, taps - last))
        pads.append((before - first * step, after - last * step))
    if pads == _pads(op) or not np.isfinite(filters).all():
        return None
    return b.emit(op.replace(pads=tuple(pads)), x, filters[tuple(kept)], *bias)


def _idle_taps(size: Dim, before: int, after: int, step: int, taps: int) -> tuple[int, int]:
    """How many taps at each end of a window reach the data from no position."""
    if not isinstance(size, int) or (travel := size + before + after - (taps - 1) * step - 1) < 0:
        return 0, 0
    first, last = (min(max(pad - travel + step - 1, 0), pad) // step for pad in (before, after))
    return (first, last) if first + last < taps else (0, 0)


@PrepareNumpy.rule(ops.ConvTranspose)
def transposed_by_phases(node: Node[ops.ConvTranspose], b: Builder) -> Value | None:
    """conv_transpose(x, w) = interleave(conv(x, the taps of w that reach each phase of the stride))"""
    op, filters = node.op, _filters(node)
    if filters is None or max(op.dilations) > 1 or (op.groups > 1 and filters.shape[-2:] != (1, op.groups)):
        return None
    if _is_fallback(node) or not np.isfinite(filters).all():
        return None
    phases, crops = _convolve_phases(node, filters, b)

    def assembled() -> Value:
        result = _interleaved(b, phases, op.strides)
        for axis, (before, after) in enumerate(crops, 1):
            result = b.slice(result, axis, before, -after or ops.END) if before or after else result
        return result

    if all(size % stride == 0 for size, stride in zip(filters.shape, op.strides, strict=False)):
        return assembled()
    # Zeros fill the window up to whole strides. They turn a NaN or an infinity into NaNs where it does not reach.
    peak = b.emit(ops.ReduceMax(axes=tuple(range(phases.rank)), keepdims=False), phases)
    return b.if_(b.emit(ops.IsNan(), peak), lambda: [b.emit(op, *node.operands)], lambda: [assembled()])[0]


def _is_fallback(node: Node[ops.ConvTranspose]) -> bool:
    owner = node.block.owner if node.block else None
    return bool(owner and isinstance(owner.op, ops.If) and owner.operands[0].producer(ops.IsNan))


def _convolve_phases(node: Node[ops.ConvTranspose], filters: Array, b: Builder) -> tuple[Value, list[tuple[int, int]]]:
    """The result with its phases in the channels, and what to crop from each axis once they are interleaved."""
    op, (x, _, *bias) = node.op, node.operands
    phases, weights = math.prod(op.strides), _phase_weights(filters, op.strides)
    pads, crops = [], []
    for axis, ((before, after), stride) in enumerate(zip(_pads(op), op.strides, strict=True)):
        taps = weights.shape[axis]
        after += taps * stride - filters.shape[axis] - op.output_padding[axis]
        # Each whole stride that is cropped spares one element of the full padding.
        first, last = (min(crop // stride, taps - 1) for crop in (before, after))
        pads.append((taps - 1 - first, taps - 1 - last))
        crops.append((before - first * stride, after - last * stride))
    groups = 1 if op.groups == 1 else op.groups * phases
    if groups > 1:
        x, weights = b.concat([x] * phases, x.rank - 1), weights.swapaxes(-3, -1)
    conv = ops.Conv(strides=(1,) * len(pads), pads=tuple(pads), groups=groups, activation=op.activation)
    biases = [b.concat([vector] * phases, 0) for vector in bias]
    return b.emit(conv, x, weights.reshape(*weights.shape[:-2], -1), *biases), crops


def _phase_weights(filters: Array, strides: tuple[int, ...]) -> Array:
    """`[*window, out, in]` as `[*taps, in, phases, out]`, with the window filled up to whole strides."""
    rank, (*window, outputs, inputs) = len(strides), filters.shape
    missing = [(0, -size % stride) for size, stride in zip(window, strides, strict=True)]
    pairs = [n for size, stride in zip(window, strides, strict=True) for n in (-(-size // stride), stride)]
    split = np.pad(filters, [*missing, (0, 0), (0, 0)]).reshape(*pairs, outputs, inputs)
    ordered = split.transpose(*range(0, 2 * rank, 2), -1, *range(1, 2 * rank, 2), -2)
    return np.flip(ordered.reshape(*pairs[::2], inputs, -1, outputs), tuple(range(rank)))


def _interleaved(b: Builder, x: Value, strides: tuple[int, ...]) -> Value:
    """Moves the phases from the front of the channels to behind each spatial axis."""
    batch, *sizes, depth = (b.size(x, axis) for axis in range(x.rank))
    assert isinstance(depth, int)
    if len(strides) == 2:
        x = b.transpose(b.reshape(x, [batch, *sizes, strides[0], depth // strides[0]]), (0, 1, 3, 2, 4))
    grown = [n * step if isinstance(n, int) else b.mul(n, step) for n, step in zip(sizes, strides, strict=True)]
    return b.reshape(x, [batch, *grown, depth // math.prod(strides)])
