"""The signatures of the kernels on quantised values."""

from __future__ import annotations

from irc.backends.c.kernels import MARGINS, WINDOW, Source, contiguous, define_kernel, operand_sizes
from irc.backends.program.steps import Call, Layout, Operand
from irc.ir import DType, Op

# As in byte_layer.h and byte_depthwise.h, on the widest instruction set.
_STRIP_CHANNELS, _DEPTHWISE_STRETCH = 64, 28
_FAMILY = "integers"


def _qvalues(name: str, layout: Layout = "rows", optional: bool = False) -> Operand:
    return Operand(name, DType.UINT8, 4, layout, optional)


def _floats(name: str, optional: bool = False) -> Operand:
    return Operand(name, DType.FLOAT32, 4, "rows", optional)


def _layer_scratch(call: Call) -> int:
    given, bands = call.parameters, operand_sizes(call, 1)[1]
    span = (_DEPTHWISE_STRETCH - 1) * given["stride_across"] + (given["window_across"] - 1) * given["dilation_across"]
    return int(bands * (span + 1) * _STRIP_CHANNELS) if given["is_depthwise"] else 0


def _matrix_scratch(call: Call) -> int:
    *_, depth, columns = operand_sizes(call, 1)
    return (depth // 4 + 4) * (columns + _STRIP_CHANNELS)


_RESULT = dict.fromkeys(("zero", "low", "high"), int)
"""The zero point of a result, and its lowest and highest value."""
_LAYER_FIELDS = {**WINDOW, "x_zero": int, "is_depthwise": bool}
_LAYER_OPERANDS = (
    _qvalues("x"),
    contiguous("weights", 4, DType.INT32),
    contiguous("centred_sums", 1, DType.INT32),
)
_WEIGHT_ZEROS = contiguous("weight_zeros", 1, DType.INT32, optional=True)

# Float models hold these two as well, for tables that are stored in bytes.
QUANTIZE = define_kernel("quantize", Source("quantize"), [_floats("x")], [_qvalues("out")], scale=float, zero=int)
DEQUANTIZE = define_kernel("dequantize", Source("quantize"), [_qvalues("x")], [_floats("out")], scale=float, x_zero=int)

QUANTIZE_DYNAMICALLY = define_kernel(
    "quantize_dynamically",
    Source("quantize_dynamically", family=_FAMILY),
    [contiguous("x", 1)],
    [contiguous("qvalues", 1, DType.UINT8), contiguous("scale", 0), contiguous("zero_point", 0, DType.UINT8)],
)
LOOK_UP = define_kernel(
    "look_up",
    Source("map_quantized", family=_FAMILY),
    [_qvalues("x"), contiguous("table", 1, DType.UINT8)],
    [_qvalues("out")],
)
COMBINE_QUANTIZED = define_kernel(
    "combine_quantized",
    Source("map_quantized", family=_FAMILY),
    [_qvalues("a"), _qvalues("b")],
    [_qvalues("out")],
    **_RESULT,
    a_zero=int,
    b_zero=int,
    a_multiplier=float,
    b_multiplier=float,
    multiplies=bool,
)
FILL_QUANTIZED_BORDER = define_kernel(
    "fill_quantized_border",
    Source("border_quantized", family=_FAMILY),
    [],
    [_qvalues("out", "contiguous")],
    **MARGINS,
    value=int,
)
MAX_POOL_QUANTIZED = define_kernel(
    "max_pool_quantized", Source("pool_quantized", family=_FAMILY), [_qvalues("x")], [_qvalues("out")], **WINDOW
)
AVERAGE_POOL_QUANTIZED = define_kernel(
    "average_pool_quantized",
    Source("pool_quantized", family=_FAMILY),
    [_qvalues("x")],
    [_qvalues("out")],
    **WINDOW,
    **MARGINS,
    **_RESULT,
    x_zero=int,
    multiplier=float,
)

CONVOLVE_QUANTIZED = define_kernel(
    "convolve_quantized",
    Source("convolve_quantized", _layer_scratch, _FAMILY, multiplies_bytes=True),
    [
        *_LAYER_OPERANDS,
        contiguous("multipliers", 1),
        _WEIGHT_ZEROS,
        contiguous("bias", 1, DType.INT32, optional=True),
        _qvalues("residual", optional=True),
    ],
    [_qvalues("out")],
    **_LAYER_FIELDS,
    **_RESULT,
    # With a residual: the range of the layer's own result, and what the steps of both are worth in the sum.
    fewest_steps=int,
    most_steps=int,
    residual_zero=int,
    own_multiplier=float,
    residual_multiplier=float,
)
SUM_QUANTIZED = define_kernel(
    "sum_quantized",
    Source("sum_quantized", _layer_scratch, _FAMILY, multiplies_bytes=True),
    [*_LAYER_OPERANDS, _WEIGHT_ZEROS],
    [Operand("out", DType.INT32, 4, "rows")],
    **_LAYER_FIELDS,
)
SCALE_SUMS = define_kernel(
    "scale_sums",
    Source("sum_quantized", _layer_scratch, _FAMILY, multiplies_bytes=True),
    [
        *_LAYER_OPERANDS,
        contiguous("scales", 1),
        _WEIGHT_ZEROS,
        contiguous("bias", 1, optional=True),
        _floats("residual", optional=True),
    ],
    [_floats("out")],
    **_LAYER_FIELDS,
    activation=Op,
)
MULTIPLY_QUANTIZED = define_kernel(
    "multiply_quantized",
    Source("multiply_quantized", _matrix_scratch, _FAMILY, multiplies_bytes=True),
    [_qvalues("a"), _qvalues("b", "strided")],
    [_qvalues("out")],
    **_RESULT,
    a_zero=int,
    b_zero=int,
    multiplier=float,
)
