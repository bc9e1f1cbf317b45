"""Constants, ranges and random numbers."""

from __future__ import annotations

import numpy as np

from irc.frontends.compositions import affine, draw_classes, filled
from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import moves_data, scalar, size_vector, stated_dtype
from irc.frontends.sizes import positions
from irc.ir import Builder, DType, InferenceError, Value, checks, ops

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
    return b.emit(ops.Range(), *(scalar(b, bound) for bound in node.operands))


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
