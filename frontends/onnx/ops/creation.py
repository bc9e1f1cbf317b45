"""Constants, ranges and random numbers."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import moves_data, scalar, size_vector, stated_dtype
from irc.ir import Builder, DType, InferenceError, Value, checks, ops
from irc.ir.compositions import affine, draw_classes, filled
from irc.ir.sizes import positions

_NUMBERS = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


@LOWERINGS.register("Constant")
def constant(b: Builder, node: SourceNode) -> Value:
    for name, value in node.attributes.items():
        if name in ("value", "sparse_value"):
            return b.emit(value)
        if name in _NUMBERS:
            return b.const(np.array(value, _NUMBERS[name]))
        if name in ("value_string", "value_strings"):
            raise Unsupported("the IR has no strings")
    raise InferenceError("it has no value")


@LOWERINGS.register("ConstantOfShape")
def constant_of_shape(b: Builder, node: SourceNode) -> Value:
    fill = b.emit(node["value"]) if "value" in node.attributes else b.const(0, DType.FLOAT32)
    return b.expand(scalar(b, fill), size_vector(node.input()))


@LOWERINGS.register("Range")
def range_(b: Builder, node: SourceNode) -> Value:
    """ONNX counts the elements in float64, and the IR in their own dtype: 0 to 1 by a float32 0.01 has 101, not 100."""
    dtype, bounds = node.input().dtype, [scalar(b, bound) for bound in node.operands]
    if not dtype.is_float or dtype == DType.FLOAT64:
        return b.emit(ops.Range(), *bounds)
    start, stop, step = (b.cast(bound, DType.FLOAT32) for bound in bounds)
    step_is_power_of_two = step.const is not None and abs(math.frexp(step.const)[0]) == 0.5
    if all(map(_is_whole, (start, stop, step))) or (start.const == 0 and step_is_power_of_two):
        # Nothing rounds, so targets without float64 can do without it.
        return b.cast(b.emit(ops.Range(), start, stop, step), dtype)
    first, last, stride = (b.cast(bound, DType.FLOAT64) for bound in bounds)
    checks.require(stride.const != 0, "the step must not be zero")
    count = b.cast(b.emit(ops.Ceil(), b.div(b.sub(last, first), stride)), DType.INT64)
    return b.cast(b.add(start, b.mul(b.cast(positions(b, count), DType.FLOAT32), step)), dtype)


def _is_whole(x: Value, depth: int = 4) -> bool:
    """Whether the last few ops that compute a float show that it is a whole number."""
    if x.const is not None:
        return bool(np.all(x.const % 1 == 0))
    if not x.dtype.is_float or x.producer(ops.Floor, ops.Ceil, ops.Round):
        return True
    node = x.producer(ops.Cast, ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Neg, ops.Add, ops.Sub, ops.Mul)
    return node is not None and depth > 0 and all(_is_whole(operand, depth - 1) for operand in node.operands)


@moves_data("EyeLike")
def eye_like(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    checks.check_rank(x, 2, "the input")
    rows, columns = (positions(b, b.size(x, axis), axis, 2) for axis in (0, 1))
    return b.cast(b.emit(ops.Equal(), b.add(rows, node.get("k", 0)), columns), stated_dtype(node, "dtype", x.dtype))


@moves_data("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def random(b: Builder, node: SourceNode) -> Value:
    dtype = stated_dtype(node, "dtype", node.input().dtype if node.inputs else DType.FLOAT32)
    drawn = DType.FLOAT32 if dtype.is_carried else dtype
    shape = b.shape(node.input()) if node.op.endswith("Like") else b.sizes(node["shape"])
    if "Normal" in node.op:
        x, scale, offset = b.emit(ops.Random("normal", drawn), shape), node.get("scale", 1), node.get("mean", 0)
    else:
        offset = node.get("low", 0)
        x, scale = b.emit(ops.Random("uniform", drawn), shape), node.get("high", 1) - offset
    return b.cast(affine(b, x, scale, offset), dtype)


@LOWERINGS.register("Multinomial")
def multinomial(b: Builder, node: SourceNode) -> Value:
    classes = draw_classes(b, node.input(), node.get("sample_size", 1))
    return b.cast(classes, stated_dtype(node, "dtype", DType.INT32))


@moves_data("Dropout")
def dropout(b: Builder, node: SourceNode) -> list[Value]:
    x, ratio, training = node.input(), node.optional(1), node.optional(2)
    if training and static_array(training, "training_mode").any() and (not ratio or static_array(ratio, "ratio").any()):
        raise Unsupported("it is in training mode; export the model for inference")
    if not node.wants(1):
        return [x]
    return [x, filled(b, b.shape(x), 1, DType.BOOL if node.opset >= 10 else x.dtype)]
