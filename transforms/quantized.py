"""The canonical quantised form, and the one matcher that finds it for every target.

    %x = dequantize(%x_q, scale, zero_point)         int8 or uint8, with one constant scale and zero point
    %w = dequantize(constant, scales, zero_points)   per tensor, or per output channel
    %b = dequantize(int32 constant, scales)          or a float constant
    %y = conv(%x, %w, %b)                            any op with one float32 result
    %r = relu(%y)                                    optional: relu or clip, or the op's own `activation`
    %y_q = quantize(%r, scale, zero_point)

A `dequantize` may serve many groups and float ops. A float result may not: if anything but its one `quantize` reads
it, the op stays in float, since quantised values could not give that reader the same numbers.

Throughout irc, `qvalues` are quantised values: the `q` of `real = (q - zero_point) * scale`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import attrs
import numpy as np

from irc.ir import Array, Builder, DType, Module, Node, Op, Trait, Value, ops

QVALUE_DTYPES = (DType.INT8, DType.UINT8)

_ACTIVATION_BOUNDS = {"none": (-math.inf, math.inf), "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}
_MAX_CLAMPS = 4  # passes merge neighbouring clamps, and a bound keeps matching linear without them
_MAX_SUM = 2**31 - 1
_QVALUE_SPAN = 255  # the furthest that a value lies from its zero point
_SIGN_OFFSET = 128
# Quantisers round the bias's scale, a product of two float32 numbers, to float32 again.
_BIAS_SCALE_RTOL = 1e-6
# In steps of the result: how far an integer bias, or weights rescaled to make room for it, may move a result.
_MAX_DRIFT = 0.25
# A channel without weights is given sums this much finer than the result's steps, which keeps its bias exact enough.
_DEAD_CHANNEL_MULTIPLIER = 2.0**-8


@attrs.frozen(eq=False)
class Quantized:
    """An int8 or uint8 tensor that stands for `(q - zero_point) * scale`."""

    qvalues: Value
    scale: Array
    """float32: a scalar, or a vector along `axis`. In a `Group`, always positive."""
    zero_point: Array
    """Of the shape of `scale` and the dtype of the quantised values."""
    axis: int | None = None
    """None for one scale."""
    const: Array | None = None
    """Those of a constant. Store these, not `qvalues.const`: dead channels and the sign may have been changed."""

    @property
    def dtype(self) -> DType:
        return DType.of(self.zero_point.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        limits = np.iinfo(self.zero_point.dtype)
        return int(limits.min), int(limits.max)

    @property
    def is_reversible(self) -> bool:
        """Whether `quantize` gets every quantised value back from its number, as it does unless that overflows."""
        return bool(((self.scale > 0) & (self.scale < np.finfo(np.float32).max / _QVALUE_SPAN)).all())

    def has_parameters_of(self, other: Quantized) -> bool:
        """Whether equal quantised values stand for equal numbers in both."""
        same_kind = (self.dtype, self.axis) == (other.dtype, other.axis)
        return (
            same_kind and np.array_equal(self.scale, other.scale) and np.array_equal(self.zero_point, other.zero_point)
        )

    def qvalue_of(self, number: float) -> int:
        """What `quantize` makes of a number, for one scale."""
        with np.errstate(over="ignore"):
            steps = np.rint(np.float32(number) / self.scale)
        return int(np.clip(steps + int(self.zero_point), *self.limits))

    def number_of(self, qvalue: int) -> float:
        """What `dequantize` makes of a quantised value, for one scale."""
        return float(np.float32(qvalue - int(self.zero_point)) * self.scale)

    def round(self, b: Builder, x: Value) -> Value:
        """`x` quantised and dequantised by these parameters, for one scale."""
        qvalues = b.emit(ops.Quantize(self.dtype), x, self.scale, self.zero_point)
        return b.emit(ops.Dequantize(), qvalues, self.scale, self.zero_point)

    def spread(self, parameter: Array) -> Array:
        """A scale or zero point, made to broadcast against the values."""
        return parameter if self.axis is None else parameter.reshape(-1, *[1] * (self.qvalues.rank - 1 - self.axis))

    def with_dtype(self, dtype: DType) -> Quantized:
        """The same numbers as int8 or uint8, whose values are 128 apart. `qvalues` remains the graph's own value."""
        if dtype == self.dtype:
            return self

        def flipped(qvalues: Array) -> Array:
            return np.asarray(qvalues.view(np.uint8) ^ np.uint8(_SIGN_OFFSET)).view(dtype.numpy)

        const = None if self.const is None else flipped(self.const)
        return attrs.evolve(self, zero_point=flipped(self.zero_point), const=const)


@attrs.frozen(eq=False)
class Group:
    """A float op between `dequantize` and `quantize`, which a target may run on the quantised values alone."""

    node: Node[Op]
    inputs: tuple[Quantized, ...]
    """Its float operands in order, without a layer's bias and without float parameters such as a pad's fill.

    Only the weights of a layer or a `matmul` may have a scale per channel, and then on the output channels.
    """
    result: Quantized
    clamp: tuple[int, int]
    """The result's lowest and highest quantised value, after the op's `activation` and any relu or clip behind it."""
    bias: Array | None
    """For a layer that has one: int32 at the input's scale times the weights', small enough that no sum overflows."""
    nodes: tuple[Node[Op], ...]
    """What the integer op replaces: the float op, the clamps, and last the `quantize`. For the rest, see `absorbed`."""

    @property
    def is_clamped(self) -> bool:
        """Whether the clamp does more than the result's dtype would."""
        return self.clamp != self.result.limits

    @property
    def sum_scale(self) -> Array:
        """For a product: what 1 in its int32 sums stands for, in float64. A scalar, or one per output channel."""
        x, weights = self.inputs
        return np.asarray(x.scale.astype(np.float64) * weights.scale)


def dequantized(value: Value) -> Quantized | None:
    """The quantised values behind a float32 value. Only a constant may have a scale per channel, or a scale of zero."""
    node = value.producer(ops.Dequantize)
    tensor = node and _tensor(node, node.operands[0])
    return tensor if tensor and (tensor.const is not None or _is_activation(tensor)) else None


def quantized(qvalues: Value) -> Quantized | None:
    """The result of a `quantize` with one positive scale."""
    node = qvalues.producer(ops.Quantize)
    tensor = node and _tensor(node, qvalues)
    return tensor if tensor and _is_activation(tensor) else None


def is_layer(op: Op) -> bool:
    """Whether its operands are an input, weights and perhaps a bias."""
    return isinstance(op, ops.Conv | ops.ConvTranspose | ops.Dense)


def output_channel_axis(op: Op, rank: int) -> int:
    """The axis of a layer's or a matmul's weights that runs over the output channels."""
    if isinstance(op, ops.ConvTranspose):
        return 1 if op.layout == "channels_first" else rank - 2
    return 0 if isinstance(op, ops.Conv) and op.layout == "channels_first" else rank - 1


def clamp_bounds(op: Op) -> tuple[float, float]:
    """The bounds of a relu, a clip or a layer's `activation`; infinite for any other op."""
    if isinstance(op, ops.Clip):
        return op.low, op.high
    if isinstance(op, ops.Convolution | ops.Dense):
        return _ACTIVATION_BOUNDS[op.activation]
    return _ACTIVATION_BOUNDS["relu" if isinstance(op, ops.Relu) else "none"]


def match_group(node: Node[Op]) -> Group | None:
    """The group whose float op is `node`."""
    if len(node.results) != 1 or node.regions or isinstance(node.op, ops.Quantization):
        return None
    if not (inputs := _inputs(node)) or not (nodes := _path_to_quantize(node)):
        return None
    if not (result := quantized(nodes[-1].result)):
        return None
    low, high = result.limits
    for step in nodes[:-1]:
        floor, ceiling = map(result.qvalue_of, clamp_bounds(step.op))
        low, high = (min(max(qvalue, floor), ceiling) for qvalue in (low, high))
    group = Group(node, inputs, result, (low, high), None, nodes)
    if is_layer(node.op) or (isinstance(node.op, ops.MatMul) and inputs[1].const is not None):
        return _with_weights(group)
    return group if all(map(_is_activation, inputs)) else None


def covering_group(node: Node[Op]) -> Group | None:
    """The group that has `node` among its `nodes`."""
    start = node
    for _ in range(_MAX_CLAMPS + 1):
        source = start.operands[0].node if isinstance(start.op, ops.Quantize | ops.Relu | ops.Clip) else None
        if source is None or isinstance(source.op, ops.Dequantize):
            break
        start = source
    group = match_group(start)
    return group if group and node in group.nodes else None


def has_quantized_layers(module: Module) -> bool:
    """Whether a product reads dequantised activations, so that a runtime may compute it on integers."""
    products = (node for node in module.walk() if is_layer(node.op) or isinstance(node.op, ops.MatMul))
    return any((x := dequantized(node.operands[0])) and x.const is None for node in products)


def absorbed(groups: Iterable[Group]) -> set[Node[Op]]:
    """What needs no code if these groups run on integers: their nodes, and each `dequantize` that only they read."""
    covered = {node for group in groups for node in group.nodes}
    sources = {source for node in covered for x in node.operands if (source := x.producer(ops.Dequantize))}
    return covered | {source for source in sources if covered.issuperset(source.result.users)}


def is_absorbed(node: Node[Op], accepts: Callable[[Group], bool]) -> bool:
    """`absorbed` for one node, as a `refusal` needs it, where the target runs the groups that it `accepts`."""
    if isinstance(node.op, ops.Dequantize):
        return all(group is not None and accepts(group) for group in map(match_group, node.result.users))
    group = covering_group(node)
    return group is not None and accepts(group)


def _tensor(node: Node[ops.Quantization], qvalues: Value) -> Quantized | None:
    if qvalues.dtype not in QVALUE_DTYPES or node.op.block or (parameters := _parameters(node, qvalues.dtype)) is None:
        return None
    scale, zero_point = parameters
    if not scale.size or not ((scale >= 0) & (scale < np.inf)).all():
        return None
    if scale.size == 1:
        return Quantized(qvalues, scale.reshape(()), zero_point.reshape(()), None, qvalues.const)
    return Quantized(qvalues, scale, zero_point, node.op.axis, qvalues.const)


def _parameters(node: Node[ops.Quantization], dtype: DType) -> tuple[Array, Array] | None:
    _, scale, *rest = node.operands
    if scale.const is None or scale.dtype != DType.FLOAT32:
        return None
    zero_point = rest[0].const if rest else np.zeros(scale.const.shape, dtype.numpy)
    return None if zero_point is None else (scale.const, zero_point)


def _is_activation(tensor: Quantized) -> bool:
    return tensor.axis is None and bool(tensor.scale > 0)


def _inputs(node: Node[Op]) -> tuple[Quantized, ...] | None:
    floats = node.operands[:2] if is_layer(node.op) else [x for x in node.operands if x.dtype.is_float]
    is_all_data = Trait.ELEMENTWISE in node.op.traits or isinstance(node.op, ops.Concat | ops.MatMul)
    while floats and floats[-1].const is not None and not is_all_data and not is_layer(node.op):
        floats.pop()
    inputs = tuple(filter(None, map(dequantized, floats)))
    return inputs if len(inputs) == len(floats) else None


def _path_to_quantize(node: Node[Op]) -> tuple[Node[Op], ...] | None:
    """`node`, its clamps and its `quantize`, if each is the only reader of the one before."""
    path = [node]
    while len(path) <= _MAX_CLAMPS + 1 and path[-1].result.private_producer(Op):
        ((reader, position),) = path[-1].result.uses
        path.append(reader)
        if isinstance(reader.op, ops.Quantize) and position == 0:
            return tuple(path)
        if not isinstance(reader.op, ops.Relu | ops.Clip):
            break
    return None


def _with_weights(group: Group) -> Group | None:
    """The group with an int32 bias and positive weight scales, if its sums then fit int32."""
    op, (x, weights) = group.node.op, group.inputs
    if not _is_activation(x) or weights.const is None or not weights.const.size:
        return None
    channel_axis = output_channel_axis(op, weights.qvalues.rank)
    # The groups of a transposed convolution share that axis, so it is not theirs alone.
    shares_axis = isinstance(op, ops.ConvTranspose) and op.groups > 1
    if weights.axis is not None and (weights.axis != channel_axis or shares_axis):
        return None
    has_bias = len(group.node.operands) > 2
    bias = _real_bias(group.node.operands[2], group.sum_scale) if has_bias else np.zeros(weights.scale.shape)
    if bias is None or not np.isfinite(bias).all():
        return None
    depth = weights.const.size // weights.const.shape[channel_axis]
    is_roomy = np.abs(bias) < (_MAX_SUM - depth * _QVALUE_SPAN**2) * group.sum_scale
    if not is_roomy.all():
        if not (rescaled := _make_room(group, bias, channel_axis)):
            return None
        group = attrs.evolve(group, inputs=(x, rescaled))
    sums = np.rint(bias / group.sum_scale)
    if (np.abs(sums * group.sum_scale - bias) > _MAX_DRIFT * group.result.scale).any():
        return None
    return attrs.evolve(group, bias=sums.astype(np.int32)) if has_bias else group


def _real_bias(bias: Value, sum_scale: Array) -> Array | None:
    """In float64. Quantised values at the scale of the sums give exactly those values back."""
    if bias.const is not None:
        return bias.const.astype(np.float64)
    node = bias.producer(ops.Dequantize)
    if not node or node.op.block or (qvalues := node.operands[0]).const is None or not qvalues.dtype.is_integer:
        return None
    if (parameters := _parameters(node, qvalues.dtype)) is None:
        return None
    scale, zero_point = parameters
    is_usual = np.isclose(scale, sum_scale, rtol=_BIAS_SCALE_RTOL, atol=0)
    return np.asarray((qvalues.const.astype(np.float64) - zero_point) * np.where(is_usual, sum_scale, scale))


def _make_room(group: Group, bias: Array, channel_axis: int) -> Quantized | None:
    """The weights, with a larger scale wherever theirs is zero or too fine for the bias, if results barely move.

    Batch norms leave such channels behind: weights next to nothing, and an ordinary bias.
    """
    x, weights = group.inputs
    assert weights.const is not None
    others = tuple(axis for axis in range(weights.qvalues.rank) if axis != channel_axis)
    zero_point, old_scale = weights.spread(weights.zero_point), weights.scale.astype(np.float64)
    steps = np.where(weights.spread(old_scale) > 0, weights.const.astype(np.int16) - zero_point, 0)
    largest_sum, magnitude = _QVALUE_SPAN * np.abs(steps).sum(others, np.int64), np.abs(bias)
    if weights.axis is None:
        largest_sum, magnitude = largest_sum.max(), magnitude.max()
    room = _MAX_SUM - largest_sum
    if (room <= 0).any():
        return None
    fits = magnitude < room * group.sum_scale
    if fits.all():
        return weights
    # Half of the room is left over, so that rounding the new scale cannot matter.
    needed = 2 * magnitude / room / x.scale
    dead_scale = _DEAD_CHANNEL_MULTIPLIER * group.result.scale.astype(np.float64) / x.scale
    scale = np.where(fits, old_scale, np.maximum(needed, np.where(largest_sum, 0, dead_scale))).astype(np.float32)
    if not ((scale > 0) & (scale < np.inf)).all():
        return None
    new_steps = np.rint(steps * weights.spread(old_scale / scale))
    errors = np.abs(new_steps * weights.spread(scale) - steps * weights.spread(old_scale))
    if (_QVALUE_SPAN * x.scale * errors.sum(others) > _MAX_DRIFT * group.result.scale).any():
        return None
    return attrs.evolve(weights, scale=scale, const=(new_steps + zero_point).astype(weights.const.dtype))
