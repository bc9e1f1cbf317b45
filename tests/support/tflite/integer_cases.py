"""Turns a float case of one op into the same op between `dequantize` and `quantize`, with integers in and out."""

import attrs
import numpy as np

from irc.ir import Builder, DType, Module, TensorType, Trait, ops
from irc.runtime import run
from irc.transforms.quantized import is_layer, output_channel_axis


def fitted(numbers, dtype):
    """A scale and zero point whose range holds the numbers and 0."""
    finite = np.asarray(numbers)[np.isfinite(numbers)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    scale = np.float32((high - low) / 255 or 1)
    return scale, np.asarray(np.rint(np.iinfo(dtype).min - low / scale), dtype)


def qvalues_of(numbers, scale, zero_point):
    limits = np.iinfo(zero_point.dtype)
    steps = np.rint(np.nan_to_num(numbers / scale))
    return np.asarray(np.clip(steps + zero_point, limits.min, limits.max), zero_point.dtype)


def only_op(case):
    """The node of a case that has one, with one float32 result and finite numbers; else None."""
    nodes = [node for node in case.module().walk() if not isinstance(node.op, ops.Constant)]
    if len(nodes) != 1 or [result.dtype for result in nodes[0].results] != [DType.FLOAT32] or nodes[0].regions:
        return None
    floats = [x for x in case.feeds().values() if getattr(x, "dtype", None) == np.float32]
    is_plain = floats and all(x.size and np.isfinite(x).all() for x in floats)
    return nodes[0] if is_plain and not isinstance(nodes[0].op, ops.Quantization) else None


@attrs.frozen
class Scheme:
    """How to quantise. int8 has symmetric weights per channel, and uint8 has asymmetric ones with one scale."""

    dtype: str = "int8"
    input_gain: float = 1
    """A factor on the scale of the first input, whose quantised values stay the same."""
    result_gain: float = 1
    """A factor on the scale that would fit the result."""
    clamp: object = None
    is_static: bool = True

    def __call__(self, case):
        """The quantised module and its feeds."""
        node, feeds, b = only_op(case), case.feeds(), Builder(Module())
        operands = [
            self._input(b, x, feeds) if x.const is None else self._constant(b, node, position)
            for position, x in enumerate(node.operands)
        ]
        result = b.emit(node.op, *operands)
        b.module.add_output("y", result)
        (numbers,) = run(b.module, feeds).values()
        scale, zero_point = fitted(numbers, self.dtype)
        result = b.emit(self.clamp, result) if self.clamp else result
        qvalues = b.emit(ops.Quantize(DType(self.dtype)), result, np.float32(scale * self.result_gain), zero_point)
        b.module.body.results = [qvalues]
        return b.module, feeds

    def _input(self, b, x, feeds):
        name = x.name
        shape = feeds[name].shape if self.is_static else x.shape
        if x.dtype != DType.FLOAT32:
            return b.module.add_input(name, TensorType(x.dtype, shape))
        scale, zero_point = fitted(feeds[name], self.dtype)
        feeds[name] = qvalues_of(feeds[name], scale, zero_point)
        scale = np.float32(scale * (1 if b.module.inputs else self.input_gain))
        return b.emit(
            ops.Dequantize(), b.module.add_input(name, TensorType(DType(self.dtype), shape)), scale, zero_point
        )

    def _constant(self, b, node, position):
        numbers = node.operands[position].const
        is_weights = position == 1 and (is_layer(node.op) or isinstance(node.op, ops.MatMul))
        if numbers.dtype != np.float32 or not (is_weights or Trait.ELEMENTWISE in node.op.traits):
            return b.const(numbers)
        if is_weights and self.dtype == "int8":
            axis = output_channel_axis(node.op, numbers.ndim)
            others = tuple(other for other in range(numbers.ndim) if other != axis)
            scale = np.abs(numbers).max(others, keepdims=True) / 127
            return b.emit(ops.Dequantize(axis=axis), qvalues_of(numbers, scale, np.int8(0)), scale.ravel())
        parameters = fitted(numbers, self.dtype)
        return b.emit(ops.Dequantize(), qvalues_of(numbers, *parameters), *parameters)
