"""The signatures of the kernels on codes."""

from __future__ import annotations

from irc.backends.c.kernels import MARGINS, WINDOW, Source, contiguous, define_kernel, operand_sizes
from irc.backends.program.steps import Call, Layout, Operand
from irc.ir import DType, Op

# As in byte_layer.h and byte_depthwise.h, on the widest instruction set.
_STRIP_CHANNELS, _DEPTHWISE_STRETCH = 64, 28
_FAMILY = "integers"


def _codes(name: str, layout: Layout = "rows", optional: bool = False) -> Operand:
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
"""The zero point of a result, and its lowest and highest code."""
_LAYER_FIELDS = {**WINDOW, "x_zero": int, "is_depthwise": bool}
_LAYER_OPERANDS = (
    _codes("x"),
    contiguous("weights", 4, DType.INT32),
    contiguous("centred_sums", 1, DType.INT32),
)
_WEIGHT_ZEROS = contiguous("weight_zeros", 1, DType.INT32, optional=True)

# Float models hold these two as well, for tables that are stored in bytes.
QUANTIZE = define_kernel("quantize", Source("quantize"), [_floats("x")], [_codes("out")], scale=float, zero=int)
DEQUANTIZE = define_kernel("dequantize", Source("quantize"), [_codes("x")], [_floats("out")], scale=float, x_zero=int)

QUANTIZE_DYNAMICALLY = define_kernel(
    "quantize_dynamically",
    Source("quantize_dynamically", family=_FAMILY),
    [contiguous("x", 1)],
    [contiguous("codes", 1, DType.UINT8), contiguous("scale", 0), contiguous("zero_point", 0, DType.UINT8)],
)
LOOK_UP = define_kernel(
    "look_up", Source("map_codes", family=_FAMILY), [_codes("x"), contiguous("table", 1, DType.UINT8)], [_codes("out")]
)
COMBINE_CODES = define_kernel(
    "combine_codes",
    Source("map_codes", family=_FAMILY),
    [_codes("a"), _codes("b")],
    [_codes("out")],
    **_RESULT,
    a_zero=int,
    b_zero=int,
    a_multiplier=float,
    b_multiplier=float,
    multiplies=bool,
)
FILL_CODE_BORDER = define_kernel(
    "fill_code_border", Source("border_codes", family=_FAMILY), [], [_codes("out", "contiguous")], **MARGINS, value=int
)
MAX_POOL_CODES = define_kernel(
    "max_pool_codes", Source("pool_codes", family=_FAMILY), [_codes("x")], [_codes("out")], **WINDOW
)
AVERAGE_POOL_CODES = define_kernel(
    "average_pool_codes",
    Source("pool_codes", family=_FAMILY),
    [_codes("x")],
    [_codes("out")],
    **WINDOW,
    **MARGINS,
    **_RESULT,
    x_zero=int,
    multiplier=float,
)

CONVOLVE_CODES = define_kernel(
    "convolve_codes",
    Source("convolve_codes", _layer_scratch, _FAMILY, multiplies_bytes=True),
    [
        *_LAYER_OPERANDS,
        contiguous("multipliers", 1),
        _WEIGHT_ZEROS,
        contiguous("bias", 1, DType.INT32, optional=True),
        _codes("residual", optional=True),
    ],
    [_codes("out")],
    **_LAYER_FIELDS,
    **_RESULT,
    # With a residual: the range of the layer's own result, and what the steps of both are worth in the sum.
    fewest_steps=int,
    most_steps=int,
    residual_zero=int,
    own_multiplier=float,
    residual_multiplier=float,
)
SUM_CODES = define_kernel(
    "sum_codes",
    Source("sum_codes", _layer_scratch, _FAMILY, multiplies_bytes=True),
    [*_LAYER_OPERANDS, _WEIGHT_ZEROS],
    [Operand("out", DType.INT32, 4, "rows")],
    **_LAYER_FIELDS,
)
SCALE_SUMS = define_kernel(
    "scale_sums",
    Source("sum_codes", _layer_scratch, _FAMILY, multiplies_bytes=True),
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
MULTIPLY_CODES = define_kernel(
    "multiply_codes",
    Source("multiply_codes", _matrix_scratch, _FAMILY, multiplies_bytes=True),
    [_codes("a"), _codes("b", "strided")],
    [_codes("out")],
    **_RESULT,
    a_zero=int,
    b_zero=int,
    multiplier=float,
)
