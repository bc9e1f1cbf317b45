"""Conversions between floats and quantised values, and between two encodings."""

from __future__ import annotations

import numpy as np

from irc.backends.tflite.encoding import Encoding, converted_qvalues
from irc.backends.tflite.model import EMITTERS, Subgraph
from irc.ir import DType, Node, Value, ops
from irc.ir.graph import Yield
from irc.transforms.quantized import Quantized

MAX_MULTIPLIER = 2.0**14
"""The kernels shift a product of two values left by a multiplier's exponent, in 32 bits."""
_TINY_SCALE = 2.0**-17  # 2**31 steps of any larger one are over 16,000, which a layer does not reach


def _unfit_dequantize(node: Node[ops.Dequantize]) -> str | None:
    is_constant = all(operand.const is not None for operand in node.operands)
    is_bias = is_constant and node.operands[0].dtype == DType.INT32 and node.result.dtype == DType.FLOAT32
    return None if is_bias or converted_qvalues(node) else ""


@EMITTERS.register(ops.Dequantize, unless=_unfit_dequantize)
def dequantize(g: Subgraph, node: Node[ops.Dequantize]) -> Value:
    """The subgraph converts it when an operator asks for the floats."""
    return node.result


def _bounded(g: Subgraph, x: Value, result: Quantized) -> Value:
    """The kernels wrap around beyond 2**31 steps. Masks, poles and exponentials reach that, and all at a tiny scale."""
    is_unbounded = x.producer(ops.Binary, ops.Where, ops.Exp, ops.Log, ops.Dequantize)
    if is_unbounded or (x.node and result.scale < _TINY_SCALE):
        for operator, qvalue in zip(("MAXIMUM", "MINIMUM"), result.limits, strict=True):
            x = g.op(operator, x, np.array(result.number_of(qvalue), np.float32), out=x)
    return x


@EMITTERS.register(ops.Quantize, unless=lambda node: None if converted_qvalues(node) else "")
def quantize(g: Subgraph, node: Node[ops.Quantize]) -> Value:
    x, result = node.operands[0], converted_qvalues(node)
    assert result
    encoding = Encoding.of(result).with_dtype(g.model.qvalue_dtype)
    dequantized = x.producer(ops.Dequantize)
    source = converted_qvalues(dequantized) if dequantized and dequantized.block is node.block else None
    if not source or source.scale >= MAX_MULTIPLIER * result.scale:
        return g.op("QUANTIZE", _bounded(g, x, result), encoding=encoding)
    if all(isinstance(user.op, Yield) for user in node.result.users):
        encoding = Encoding.of(result)
    if Encoding.of(source).with_dtype(encoding.dtype) == encoding:
        return g.qvalues(source.qvalues, encoding)
    return g.op("QUANTIZE", g.stored_qvalues(source), encoding=encoding)
