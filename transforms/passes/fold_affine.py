"""Folding of constant scales and shifts into the weights next to them."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Builder, Node, Op, Value, ops
from irc.transforms.affine import AFFINE_OPS, as_affine, narrowed
from irc.transforms.base import Numerics, define_pass
from irc.transforms.exactness import has_few_bits, is_rounding_visible
from irc.transforms.match import broadcasts_into, is_private, is_rewritable, linear_source
from irc.transforms.quantized_weights import QuantizedWeights
from irc.transforms.triggered import TriggeredPass


@define_pass("fold-affine")
class FoldAffine(TriggeredPass):
    """Folds a batch norm, scale or bias into the convolution, dense op or norm next to it."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    triggers = (ops.Convolution, ops.Dense, ops.Norm, ops.BatchNorm)
    requires = ("pruned",)
    after = ("merge-affine",)


def _per_weight(op: Op, weights: Array, vector: Array, outputs: bool) -> Array:
    """A vector over the output or the input channels, arranged to broadcast against the weights."""
    if not isinstance(op, ops.Convolution):
        return vector if outputs else vector[:, None]
    if outputs == isinstance(op, ops.Conv):
        matrix = vector[None, :]
    else:
        # The weights hold one group's worth of these channels, and their other channel axis selects the group.
        spanning = weights.shape[-1 if op.layout == "channels_last" else 0]
        matrix = vector.reshape(op.groups, -1).repeat(spanning // op.groups, 0).T
    return matrix if op.layout == "channels_last" else matrix.T[(..., *[None] * (weights.ndim - 2))]


def _sums_exactly(weights: Array) -> bool:
    first = weights[(0,) * (weights.ndim - 1)] if weights.size else weights  # tells trained weights at little cost
    return all(has_few_bits(part.reshape(1, part.size))[0] for part in (first, weights))


def _scaled_weights(b: Builder, linear: Node[Op], scale: Array, outputs: bool) -> Value | None:
    weights = linear.operands[1]
    if (scale == 1).all():
        return weights
    if outputs and (stored := QuantizedWeights.of(weights)):
        rescaled = stored.scaled(_per_weight(linear.op, stored.qvalues, scale, outputs))
        return rescaled.emit(b) if rescaled else None
    if weights.const is None or not is_rewritable(weights):
        return None
    with np.errstate(all="ignore"):
        factors = _per_weight(linear.op, weights.const, scale, outputs)
        scaled = weights.const * factors.astype(np.promote_types(weights.const.dtype, np.float32))
    if (array := narrowed(scaled, weights.dtype)) is None:
        return None
    # Nine ones sum to 9, which then divides exactly, but nine ninths need not sum to 1.
    if _sums_exactly(weights.const) and not _sums_exactly(array):
        return None
    result = b.const(array)
    result.name = weights.name
    return result


def _bias(node: Node[Op]) -> Array | None:
    """The third operand, zero if absent, and None if it is no constant."""
    if len(node.operands) < 3:
        return np.zeros(())
    stored = QuantizedWeights.of(node.operands[2])
    return stored.real() if stored else node.operands[2].const


def _emit(b: Builder, op: Op, x: Value, weights: Value | None, bias: Array) -> Value | None:
    if weights is None or (array := narrowed(bias, x.dtype)) is None:
        return None
    return b.emit(op, x, weights, *([array] if array.any() else []))


@FoldAffine.rule(*AFFINE_OPS)
def after_linear(node: Node[Op], b: Builder) -> Value | None:
    """conv(x, w, b) * s + t = conv(x, w * s, b * s + t)"""
    source = linear_source(node.operands[0]) or linear_source(node.operands[-1])
    if not source or source.channel_axes is None or not (affine := as_affine(node)):
        return None
    linear, vectors, bias = source.node, affine.along(*source.channel_axes), _bias(source.node)
    if affine.x.node is not (source.view or linear) or not vectors or bias is None:
        return None
    scale, shift = vectors
    weights = _scaled_weights(b, linear, scale, outputs=True)
    result = _emit(b, linear.op, linear.operands[0], weights, bias * scale + shift)
    return result and source.viewed(b, result)


@FoldAffine.rule(ops.Add)
def quantized_bias(node: Node[ops.Add], b: Builder) -> Value | None:
    """conv(x, w) + dequantize(t) = conv(x, w, dequantize(t))"""
    for x, addend in (node.operands, node.operands[::-1]):
        source, stored = linear_source(x), QuantizedWeights.of(addend)
        if not source or not stored or len(source.node.operands) > 2 or not broadcasts_into(addend, x):
            continue
        sizes = (1,) * (x.rank - addend.rank) + addend.shape
        axes = source.channel_axes
        is_per_channel = axes and sizes == tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
        if is_per_channel and (bias := stored.reshaped([stored.qvalues.size])):
            return source.viewed(b, b.emit(source.node.op, *source.node.operands, bias.emit(b)))
    return None


@FoldAffine.rule(ops.Conv, ops.ConvTranspose, ops.Dense)
def before_linear(node: Node[ops.Convolution | ops.Dense], b: Builder) -> Value | None:
    """conv(x * s + t, w, b) = conv(x, w * s, b + sum(w * t)). A shift needs every tap to read x, never padding."""
    op, (x, weights, *_), bias = node.op, node.operands, _bias(node)
    if weights.const is None or bias is None or not is_private(x) or not (affine := as_affine(x.node)):
        return None
    vectors = affine.along(op.channel_axis(x.rank) if isinstance(op, ops.Convolution) else x.rank - 1)
    if not vectors or not affine.has_small_shift:
        return None
    scale, shift = vectors
    if affine.shifts:
        if isinstance(op, ops.ConvTranspose) or (isinstance(op, ops.Conv) and any(map(any, op.pads))):
            return None
        # Where x cancels the shift, as in 1 - mask, the sum is zero only if the shift comes first.
        if is_rounding_visible(node.result):
            return None
        kept = 0 if isinstance(op, ops.Conv) and op.layout == "channels_first" else weights.rank - 1
        contributions = weights.const * _per_weight(op, weights.const, shift, outputs=False)
        bias = bias + contributions.sum(tuple(axis for axis in range(weights.rank) if axis != kept))
    return _emit(b, op, affine.x, _scaled_weights(b, node, scale, outputs=False), bias)


@FoldAffine.rule(*AFFINE_OPS)
def after_norm(node: Node[Op], b: Builder) -> Value | None:
    """norm(x, g, b) * s + t = norm(x, g * s, b * s + t), for layer, RMS and batch norm."""
    x = node.operands[0]
    norm: Node[Op] | None = x.private_producer(ops.Norm) or x.private_producer(ops.BatchNorm)
    if not norm or not (affine := as_affine(node)):
        return None
    gain, bias = norm.operands[1].const if len(norm.operands) > 1 else np.ones(()), _bias(norm)
    pair = affine.along(norm.op.axis) if isinstance(norm.op, ops.BatchNorm) else (affine.scale, affine.shift)
    if gain is None or bias is None or not pair:
        return None
    scale, shift = pair
    arrays = gain, bias, scale, shift
    if np.broadcast(*arrays).size > max(array.size for array in arrays):
        return None
    gain, bias = narrowed(gain * scale, x.dtype), narrowed(bias * scale + shift, x.dtype)
    if gain is None or bias is None:
        return None
    if isinstance(norm.op, ops.BatchNorm):
        return b.emit(norm.op, norm.operands[0], gain, bias, *norm.operands[3:])
    return b.emit(norm.op, norm.operands[0], *(np.broadcast_arrays(gain, bias) if bias.any() else [gain]))
