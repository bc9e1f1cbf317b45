"""Arithmetic and activations. A function of one tensor that has no kernel is looked up in a table."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.tflite.encoding import Encoding
from irc.backends.tflite.integer.table import SIGNED, Call, can_requantize, kernel, ratio
from irc.backends.tflite.model import EMITTERS, int32
from irc.backends.tflite.ops.kernels import DELEGATED_RANK
from irc.backends.tflite.ops.quantization import MAX_MULTIPLIER
from irc.backends.weights import Weights
from irc.ir import Array, DType, Node, Op, TensorType, Value, ops
from irc.runtime.interpreter import evaluate
from irc.transforms.quantized import Group, Quantized

_FIXED_RESULTS: dict[type[Op], tuple[str, Encoding]] = {
    ops.Sigmoid: ("LOGISTIC", Encoding(DType.INT8, 1 / 256, -128)),
    ops.Tanh: ("TANH", Encoding(DType.INT8, 1 / 128, 0)),
}
# TFLite Micro holds the input's scale as a multiple of 2**-27, and shifts by its exponent.
_SIGMOID_SCALES = (2.0**-24, 4.0)
# LiteRT's vector code narrows a sum or product to 16 bits and adds the zero point before it clamps.
_MAX_STEPS = 2**15 - 2**9
# HARD_SWISH works in 16 bits, 7 of which lie below a step of the input.
_MAX_HARD_SWISH_RATIO = 64
_MIN_MULTIPLIER = 2.0**-16  # which keeps a factor normal in float32, as XNNPACK demands of a scale


def _is_legal(node: Node[Op]) -> bool:
    return EMITTERS.refusal(node) is None and node.result.rank <= DELEGATED_RANK


def _fits_ratios(group: Group) -> bool:
    return all(ratio(group, position) < MAX_MULTIPLIER for position in range(len(group.inputs)))


def _largest(tensor: Quantized) -> float:
    """The largest magnitude that it can stand for."""
    ends = tensor.limits if tensor.const is None else (tensor.const.min(), tensor.const.max())
    return max(abs(tensor.number_of(int(qvalue))) for qvalue in ends)


def _fits_16_bits(largest: float, group: Group) -> bool:
    return largest < _MAX_STEPS * float(group.result.scale)


def _fits_sum(group: Group) -> bool:
    return _fits_ratios(group) and _fits_16_bits(sum(map(_largest, group.inputs)), group)


def _fits_multiplier(group: Group) -> bool:
    return ratio(group) * float(group.inputs[1].scale) < MAX_MULTIPLIER


def _fits_product(group: Group) -> bool:
    return _fits_multiplier(group) and _fits_16_bits(math.prod(map(_largest, group.inputs)), group)


@kernel(ops.Add, ops.Sub, takes=_is_legal, fits=_fits_sum)
@kernel(ops.Mul, takes=_is_legal, fits=_fits_product)
def arithmetic(call: Call) -> Value:
    return call.op(call.node.op.name.upper(), call.input(0), call.input(1))


def _numbers(tensor: Quantized, qvalues: Array) -> Array:
    return np.asarray((qvalues.astype(np.float32) - tensor.zero_point) * tensor.scale)


def _factor(group: Group) -> float:
    """What a negation or a division by a number multiplies by. It is 0 for any other division."""
    if isinstance(group.node.op, ops.Neg):
        return -1.0
    divisor = group.inputs[1]
    number = 0.0 if divisor.const is None else _numbers(divisor, divisor.const).item()
    return number and 1 / number


def _scales(node: Node[Op]) -> bool:
    return _is_legal(node) and _variable_position(node) == 0


def _fits_factor(group: Group) -> bool:
    size = abs(_factor(group))
    return size * ratio(group) > _MIN_MULTIPLIER and _fits_16_bits(size * _largest(group.inputs[0]), group)


@kernel(ops.Neg, ops.Div, takes=_scales, fits=_fits_factor)
def scale(call: Call) -> Value:
    factor = _factor(call.group)
    encoding = Encoding(DType.INT8, abs(factor), 0).with_dtype(call.dtype)
    return call.op("MUL", call.input(), call.g.qvalues(np.array(np.sign(factor), np.int8), encoding))


@kernel(ops.Relu, ops.Clip, fits=_fits_ratios)
def clamp(call: Call) -> Value:
    return call.finish(call.input())


def _fits_sigmoid(group: Group) -> bool:
    _, gives = _FIXED_RESULTS[type(group.node.op)]
    return bool(_SIGMOID_SCALES[0] <= group.inputs[0].scale <= _SIGMOID_SCALES[1]) and can_requantize(
        gives.scale, group
    )


@kernel(*_FIXED_RESULTS, takes=_is_legal, fits=_fits_sigmoid)
def sigmoid(call: Call) -> Value:
    operator, gives = _FIXED_RESULTS[type(call.node.op)]
    return call.op(operator, call.input(), gives=gives)


def _fits_leaky_relu(group: Group) -> bool:
    assert isinstance(group.node.op, ops.LeakyRelu)
    return ratio(group) * max(1, abs(group.node.op.alpha)) < MAX_MULTIPLIER


@kernel(ops.LeakyRelu, takes=_is_legal, fits=_fits_leaky_relu)
def leaky_relu(call: Call) -> Value:
    return call.op("LEAKY_RELU", call.input(), alpha=call.node.op.alpha)


@kernel(ops.PRelu, takes=_is_legal, fits=lambda group: ratio(group) < MAX_MULTIPLIER and _fits_multiplier(group))
def prelu(call: Call) -> Value:
    return call.op("PRELU", call.input(0), call.input(1))


@kernel(ops.HardSwish, takes=_is_legal, fits=lambda group: ratio(group) < _MAX_HARD_SWISH_RATIO)
def hard_swish(call: Call) -> Value:
    return call.op("HARD_SWISH", call.input())


@kernel(ops.Abs, takes=_is_legal, fits=_fits_ratios, dtypes=SIGNED)
@kernel(ops.Elu, takes=_is_legal, dtypes=SIGNED)
def function(call: Call) -> Value:
    return call.op(call.node.op.name.upper(), call.input())


@kernel(ops.Gelu, takes=_is_legal)
def gelu(call: Call) -> Value:
    return call.op("GELU", call.input(), approximate=call.node.op.approximate)


def _variable_position(node: Node[Op]) -> int | None:
    """The position of the only operand that is not one constant number."""
    variables = [
        position
        for position, x in enumerate(node.operands)
        if not ((weights := Weights.of(x)) and weights.stored.size == 1)
    ]
    return variables[0] if len(variables) == 1 and node.operands[variables[0]].shape == node.result.shape else None


def _is_function(node: Node[Op]) -> bool:
    """Clamps, minima and maxima have cheaper forms."""
    is_real = all(value.dtype == DType.FLOAT32 for value in (*node.operands, *node.results))
    return is_real and not isinstance(node.op, ops.Min | ops.Max) and _variable_position(node) is not None


@kernel(ops.Unary, ops.Binary, takes=_is_function, dtypes=SIGNED)
def look_up(call: Call) -> Value:
    g, group, position = call.g, call.group, _variable_position(call.node)
    assert position is not None
    low, high = group.inputs[position].limits
    every_qvalue = np.arange(low, high + 1)
    operands = [
        _numbers(x, every_qvalue if index == position or x.const is None else x.const.reshape(()))
        for index, x in enumerate(group.inputs)
    ]
    with np.errstate(all="ignore"):
        (numbers,) = evaluate(call.node.op, operands)
        steps = np.rint(np.nan_to_num(numbers / group.result.scale))
    table = np.clip(steps + int(group.result.zero_point), *group.clamp).astype(group.result.dtype.numpy)
    wide = TensorType(DType.INT32, call.node.result.shape)
    places = g.op("ADD", g.op("CAST", call.input(position), out=wide), int32(-np.iinfo(np.int8).min), out=wide)
    return g.op("GATHER", g.qvalues(table, call.result), places)
