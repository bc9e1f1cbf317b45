"""Matrix products, in floats and in quantised values."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.onnx.kernels import ARITHMETIC, COMMON, FLOATS, SINGLE
from irc.formats.onnx import DTYPE_CODES
from irc.ir import DType, Node, Value, ops
from irc.transforms.quantized import dequantized, match_group, quantized

# The first with `output_dtype`; see `_would_be_propagated`.
_MISTYPING_OPSET = 21
_PROPAGATING = (ops.MaxPool, ops.Reshaping, ops.Transpose, ops.Slice, ops.Attention)  # attention transposes its keys


def _gemm(g: Graph, a: Value, b: Value, *bias: Value) -> Tensor:
    """Gemm transposes its operands for free."""
    swaps = [g.tensor(value).made_by("Transpose") for value in (a, b)]
    inputs = [swap.inputs[0] if swap else value for swap, value in zip(swaps, (a, b), strict=True)]
    if not bias and not any(swaps):
        return g.add("MatMul", a, b)
    return g.add("Gemm", *inputs, *bias, transA=1 if swaps[0] else None, transB=1 if swaps[1] else None)


@EMITTERS.register(ops.MatMul, dtypes=ARITHMETIC)
def matmul(g: Graph, node: Node[ops.MatMul]) -> Tensor:
    is_gemm = node.result.rank == 2 and node.result.dtype in FLOATS
    return _gemm(g, *node.operands) if is_gemm else g.add("MatMul", *node.operands)


@EMITTERS.register(ops.Dense, dtypes=FLOATS, unless=lambda node: None if node.op.activation == "none" else "")
def dense(g: Graph, node: Node[ops.Dense]) -> Tensor:
    x, weights, *bias = node.operands
    if x.rank == 2:
        return _gemm(g, *node.operands)
    product = g.add("MatMul", x, weights)
    # ONNX Runtime makes a Gemm of MatMul and Add, requantises its reshaped input, and from opset 21 mistypes int8.
    source = x.producer(ops.Dequantize)
    addition = "Sum" if source and source.operands[0].dtype == DType.INT8 else "Add"
    return g.add(addition, product, *bias) if bias else product


@EMITTERS.register(ops.Einsum, dtypes=COMMON)
def einsum(g: Graph, node: Node[ops.Einsum]) -> Tensor:
    return g.add("Einsum", *node.operands, equation=node.op.equation)


@EMITTERS.register(ops.Det, dtypes=SINGLE)
def det(g: Graph, node: Node[ops.Det]) -> Tensor:
    return g.add("Det", *node.operands)


def _unusual_qvalues(node: Node[ops.Quantize | ops.Dequantize]) -> str | None:
    x, scale, *zero = node.operands
    qvalues = node.op.dtype if isinstance(node.op, ops.Quantize) else x.dtype
    if qvalues == DType.INT32 and isinstance(node.op, ops.Dequantize):
        is_known = not zero or (zero[0].const is not None and not zero[0].const.any())
    else:
        is_known = qvalues in dtypes("int2 uint2 int4 uint4 int8 uint8 int16 uint16")
    return None if is_known and scale.dtype in SINGLE else ""


def _would_be_propagated(node: Node[ops.Quantize | ops.Dequantize]) -> bool:
    """Whether ONNX Runtime would copy an int8 conversion across its neighbour, unless a `Sum` of one term hides it.

    It then turns the copy's zero point into uint8 but not its `output_dtype`, and fails to load the model.
    """
    is_quantize = isinstance(node.op, ops.Quantize)
    tensor = quantized(node.result) if is_quantize else dequantized(node.result)
    if not tensor or tensor.dtype != DType.INT8 or tensor.const is not None:
        return False
    neighbours = filter(None, [node.operands[0].node]) if is_quantize else node.result.users
    return any(isinstance(other.op, _PROPAGATING) and not match_group(other) for other in neighbours)


@EMITTERS.register(ops.Quantize, ops.Dequantize, unless=_unusual_qvalues)
def quantization(g: Graph, node: Node[ops.Quantize | ops.Dequantize]) -> Tensor:
    (x, scale, *given), op = node.operands, node.op
    zero: Input = given[0] if given else None
    if zero is None and isinstance(op, ops.Quantize) and op.dtype != DType.UINT8:
        # The zero point is what tells the dtype.
        if scale.static_shape is None:
            zero = g.add("Cast", g.add("ConstantOfShape", g.add("Shape", scale)), to=DTYPE_CODES[op.dtype])
        else:
            zero = g.const(np.zeros(scale.static_shape), op.dtype)
    axis = op.axis if scale.rank else None
    is_hidden = g.opset >= _MISTYPING_OPSET and _would_be_propagated(node)
    source = g.add("Sum", x) if is_hidden and isinstance(op, ops.Quantize) else x
    result = g.add(f"{type(op).__name__}Linear", source, scale, zero, axis=axis, block_size=op.block or None)
    return g.add("Sum", result) if is_hidden and isinstance(op, ops.Dequantize) else result


@EMITTERS.register(ops.DynamicQuantize)
def dynamic_quantize(g: Graph, node: Node[ops.DynamicQuantize]) -> list[Tensor]:
    return g.add_all("DynamicQuantizeLinear", 3, *node.operands)


def _unusual_zero_points(node: Node[ops.MatMulInteger]) -> str | None:
    a, b, *zeros = node.operands
    shapes = [zero.static_shape for zero in zeros] + [()] * (2 - len(zeros))
    if shapes[0] is None or shapes[1] is None or (a.dtype, b.dtype) == (DType.INT8, DType.UINT8):
        return ""
    per_column = b.rank == 2 and math.prod(shapes[1][:-1]) == 1
    return None if math.prod(shapes[0]) == 1 and (per_column or math.prod(shapes[1]) == 1) else ""


@EMITTERS.register(ops.MatMulInteger, unless=_unusual_zero_points)
def matmul_integer(g: Graph, node: Node[ops.MatMulInteger]) -> Tensor:
    a, b, *zeros = node.operands
    return g.add("MatMulInteger", a, b, *(moves.squeeze(g, zero, range(zero.rank - 1)) for zero in zeros))


def _unusual_attention(node: Node[ops.Attention]) -> str | None:
    """Unscaled scores may overflow float16, so there the shared decomposition scales the query."""
    is_usual = node.op.is_plain(node.operands) and node.op.scale > 0
    return None if is_usual and node.result.dtype != DType.FLOAT16 else ""


@EMITTERS.register(ops.Attention, unless=_unusual_attention)
def attention(g: Graph, node: Node[ops.Attention]) -> Tensor:
    """In the order that exporters write, which is the one that runtimes look for."""
    query, key, value, *mask = node.operands
    scores = g.add("MatMul", query, moves.transpose(g, key, (*range(key.rank - 2), key.rank - 1, key.rank - 2)))
    if node.op.scale != 1:
        scores = g.add("Div", scores, g.const(1 / node.op.scale, query.dtype))
    if mask:
        scores = g.add("Add", scores, *mask)
    weights = g.add("Softmax", scores, axis=-1)
    if node.op.zero_nan_rows:
        weights = g.add("Where", g.add("IsNaN", weights), g.const(0, query.dtype), weights)
    return g.add("MatMul", weights, value)
