"""Chooses between the two lowerings of fake quantisation, once the whole graph is known.

TensorFlow's own arithmetic breaks ties otherwise than `quantize`, so it is kept where fake quantisation merely rounds.
A graph whose layers have fake-quantised weights was trained to run on integers, and gets the canonical pairs.
"""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Builder, DType, Module, Op, Type, Value, ops

# Exporters put only a few reshapes and transposes before a layer's weights. The bound keeps the search linear.
_MAX_VIEWS = 8


@attrs.frozen
class _Either(Op):
    """TensorFlow's arithmetic, or the `dequantize` that stands for it. None outlives `choose_forms`."""

    name = "either"
    operand_range = range(2, 3)

    def infer(self, arithmetic: Value, canonical: Value) -> Type:
        return arithmetic.type


def offer(
    b: Builder, x: Value, rounded: Value, step: Value, zero: Value | int, qvalues: range, axis: int | None
) -> Value:
    """`rounded`, which is `x` as `(q - zero) * step` for one of `qvalues`, with its canonical form if it has one."""
    scale, zero_qvalue = step.const, zero.const if isinstance(zero, Value) else np.asarray(zero)
    if x.dtype != DType.FLOAT32 or qvalues.stop - qvalues.start > 2**8 or scale is None or zero_qvalue is None:
        return rounded
    if not scale.size or not ((scale >= 0) & (scale < np.inf)).all():
        return rounded
    # Integer runtimes want int8, in which a symmetric range has the zero point 0.
    offset = qvalues.stop // 2 if qvalues.start >= 0 else 0
    zero_point = np.broadcast_to(zero_qvalue - offset, scale.shape).astype(np.int8)
    shape = () if scale.size == 1 else (-1,)
    parameters = scale.reshape(shape), zero_point.reshape(shape)
    if shape and (axis is None or x.shape[axis] != scale.size):
        return rounded
    if rounded.const is not None:
        steps = np.rint(rounded.const / np.where(scale > 0, scale, np.float32(1))) + zero_point
        if not ((steps >= -(2**7)) & (steps < 2**7)).all():
            return rounded
        stored = b.const(np.asarray(steps, np.int8))
        stored.name = x.name
    elif x.const is None and not shape and scale.all():
        low, high = (((qvalue - zero_qvalue).astype(np.float32) * scale).item() for qvalue in (qvalues[0], qvalues[-1]))
        clamped = x if len(qvalues) == 2**8 else b.emit(ops.Clip(low, high), x)
        stored = b.emit(ops.Quantize(DType.INT8), clamped, *parameters)
    else:
        return rounded
    return b.emit(_Either(), rounded, b.emit(ops.Dequantize(axis=(axis or 0) if shape else 0), stored, *parameters))


def choose_forms(module: Module) -> None:
    """Leave one lowering of each. The other is left dead."""
    choices = [node for node in module.walk() if isinstance(node.op, _Either)]
    layers = (node for node in module.walk() if isinstance(node.op, ops.Convolution | ops.Dense | ops.MatMul))
    is_integer_model = bool(choices) and any(_is_fake_quantized(layer.operands[1]) for layer in layers)
    for node in choices:
        chosen = node.operands[is_integer_model]
        chosen.name = node.result.name
        node.result.replace_uses_with(chosen)


def _is_fake_quantized(weights: Value) -> bool:
    for _ in range(_MAX_VIEWS):
        if view := weights.producer(ops.Reshaping, ops.Transpose, ops.Identity):
            weights = view.operands[0]
    return weights.producer(_Either) is not None
