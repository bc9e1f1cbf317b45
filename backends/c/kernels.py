"""The C kernels: their typed signatures, from which both the calls and C's parameter records are made."""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs

from irc.backends.program.steps import Call, KernelSpec, Layout, Operand, Signature
from irc.backends.program.views import nominal
from irc.ir import DType, Op
from irc.runtime.c.packing import PANEL_WIDTH


@attrs.frozen
class Source:
    """Where a kernel is, and a bound on the floats of scratch memory that it asks for when all sizes are static."""

    file: str
    scratch: Callable[[Call], int] = lambda call: 0


SOURCES: dict[KernelSpec, Source] = {}
FORMULA_FILE = "formula"
"""Its kernel runs maps, so it has no signature."""


def _kernel(
    name: str, source: Source, inputs: list[Operand], outputs: list[Operand], /, **parameters: type
) -> KernelSpec:
    spec = KernelSpec(name, Signature(tuple(inputs), tuple(outputs), parameters))
    SOURCES[spec] = source
    return spec


def _dense(name: str, rank: int, dtype: DType = DType.FLOAT32, optional: bool = False) -> Operand:
    return Operand(name, dtype, rank, "contiguous", optional)


def _image(name: str, layout: Layout = "rows", optional: bool = False) -> Operand:
    return Operand(name, DType.FLOAT32, 4, layout, optional)


def _sizes(call: Call, position: int) -> list[int]:
    return list(map(nominal, (*call.inputs, *call.outputs)[position].shape))


def _whole_panels(count: int) -> int:
    return count + -count % PANEL_WIDTH


def _winograd_scratch(call: Call) -> int:
    places, channels = _sizes(call, 2)[0], max(_sizes(call, 0)[3], _sizes(call, -1)[3])
    (images, height, width, _), step = _sizes(call, -1), math.isqrt(places) - 2
    tiles = min(images * math.ceil(height / step) * math.ceil(width / step), 54)  # MOST_TILES
    return (places + 1) * (tiles * _whole_panels(channels) + PANEL_WIDTH)


def _separable_scratch(call: Call) -> int:
    given, channels = call.parameters, _sizes(call, 1)[1]
    line = _whole_panels((given["left"] + _sizes(call, 0)[2] + given["right"]) * channels)
    return int(given["window_down"] * line + _sizes(call, -1)[2] * channels)


def _attention_scratch(call: Call) -> int:
    *_, keys, depth = _sizes(call, 1)
    return (depth + 48) * _whole_panels(keys) + keys * _whole_panels(_sizes(call, -1)[3])  # QUERY_BLOCK


_WINDOW = {f"{what}_{axis}": int for what in ("window", "stride", "dilation") for axis in ("down", "across")}
_MARGINS = dict.fromkeys(("top", "bottom", "left", "right"), int)
_BIAS, _RESIDUAL = _dense("bias", 1, optional=True), _image("residual", optional=True)
_X, _OUT = _image("x"), [_image("out")]

CONVOLVE = _kernel(
    "convolve", Source("convolve"), [_X, _dense("weights", 4), _BIAS, _RESIDUAL], _OUT, **_WINDOW, activation=Op
)
WINOGRAD = _kernel(
    "winograd",
    Source("winograd", _winograd_scratch),
    [_X, _dense("weights", 4), _dense("spectra", 4), _BIAS, _RESIDUAL],
    _OUT,
    activation=Op,
)
DEPTHWISE = _kernel(
    "depthwise", Source("depthwise"), [_X, _dense("weights", 2), _BIAS, _RESIDUAL], _OUT, **_WINDOW, activation=Op
)
SEPARABLE = _kernel(
    "separable",
    Source("separable", _separable_scratch),
    [
        *(_X, _dense("weights", 2), _BIAS, _RESIDUAL),
        *(_dense(layer, 4, optional=True) for layer in ("expansion", "projection")),
        *(_dense(f"{layer}_bias", 1, optional=True) for layer in ("expansion", "projection")),
    ],
    _OUT,
    **{name: int for name in (*_WINDOW, *_MARGINS) if not name.startswith("dilation")},
    **dict.fromkeys(("expansion_activation", "activation", "projection_activation"), Op),
)
MAX_POOL = _kernel("max_pool", Source("pool"), [_X], _OUT, **_WINDOW)
AVERAGE_POOL = _kernel("average_pool", Source("pool"), [_X], _OUT, **_WINDOW, **_MARGINS)
FILL_BORDER = _kernel("fill_border", Source("border"), [], [_dense("out", 4)], **_MARGINS, value=float)

PACK = _kernel("pack", Source("multiply"), [Operand("x", DType.FLOAT32, 3, "strided")], [_dense("out", 4)])
MULTIPLY = _kernel(
    "multiply", Source("multiply", lambda call: _sizes(call, 0)[3] * 64), [_image("a"), _image("b", "strided")], _OUT
)
ATTEND = _kernel(
    "attend",
    Source("attend", _attention_scratch),
    [_image("query"), _image("key", "strided"), _image("value", "strided"), _image("mask", optional=True)],
    _OUT,
    scale=float,
    zero_nan_rows=bool,
)
RECUR = _kernel(
    "recur",
    Source("recur", lambda call: math.prod(_sizes(call, 0)[1:])),
    [_dense("sums", 3), _dense("weights", 4), _BIAS],
    [_dense("outputs", 3), _dense("states", 3)],
    reverse=bool,
)

REDUCE = _kernel("reduce", Source("reduce"), [_dense("x", 3)], [_dense("out", 2)], takes_maximum=bool, divisor=int)
NORMALIZE = _kernel(
    "normalize",
    Source("normalize"),
    [_dense("x", 3), _dense("scale", 1, optional=True), _BIAS],
    [_dense("out", 3)],
    centres=bool,
    epsilon=float,
)
SOFTMAX = _kernel("softmax", Source("softmax"), [_dense("x", 2)], [_dense("out", 2)])

QUANTIZE_DYNAMICALLY = _kernel(
    "quantize_dynamically",
    Source("bytes"),
    [_dense("x", 1)],
    [_dense("codes", 1, DType.UINT8), _dense("scale", 0), _dense("zero_point", 0, DType.UINT8)],
)
MULTIPLY_BYTES = _kernel(
    "multiply_bytes",
    Source("bytes", lambda call: _sizes(call, -1)[1] + _sizes(call, 0)[0] * _sizes(call, 2)[2]),
    [
        *(_dense("x", 2, DType.UINT8), _dense("zero_point", 0, DType.UINT8), _dense("weights", 4, DType.INT32)),
        *(_dense("centred_sums", 1, DType.INT32), _dense("weight_zeros", 1, DType.INT32, optional=True)),
    ],
    [_dense("out", 2, DType.INT32)],
)

NONZERO = _kernel("nonzero", Source("select"), [_dense("x", 1, DType.BOOL)], [_dense("out", 1, DType.INT64)])
TOP_K = _kernel("top_k", Source("select"), [_dense("keys", 2, DType.INT64)], [_dense("out", 2, DType.INT64)])
SUPPRESS = _kernel(
    "suppress",
    Source("suppress", lambda call: 2 * _sizes(call, 1)[2]),
    [_dense("boxes", 3), _dense("scores", 3), _dense("iou_threshold", 0), _dense("score_threshold", 0)],
    [_dense("rows", 2, DType.INT64), _dense("count", 0, DType.INT64)],
    limit=int,
    eta=float,
)
DRAW = _kernel("draw", Source("random"), [], [_dense("out", 1)], is_normal=bool)

FILES = tuple(dict.fromkeys((FORMULA_FILE, *(source.file for source in SOURCES.values()))))
