"""The C kernels: their typed signatures, from which both the calls and C's parameter records are made."""

from __future__ import annotations

import enum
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
    family: str = ""
    """The kernels of a family are compiled only for models that call one of them. Those of none are shared by all."""
    multiplies_bytes: bool = False
    """Whether it calls the dot products of simd/, which not every processor with AVX-512 or NEON has."""


class Format(enum.StrEnum):
    """How panels hold the weights of a product of floats."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    INT8 = "int8"
    INT4 = "int4"


SOURCES: dict[KernelSpec, Source] = {}
FORMULA_FILE = "formula"
"""Its kernel runs maps, so it has no signature."""
WIDEN_FILE = "widen"
"""With it, all products take weights in any `Format`, and can run in bfloat16."""

# Those of AVX-512, the one set that multiplies bfloat16.
_TILE_ROWS, _BLOCK_ROWS = 6, 240


def define_kernel(
    name: str, source: Source, inputs: list[Operand], outputs: list[Operand], /, **parameters: type
) -> KernelSpec:
    spec = KernelSpec(name, Signature(tuple(inputs), tuple(outputs), parameters))
    SOURCES[spec] = source
    return spec


def contiguous(name: str, rank: int, dtype: DType = DType.FLOAT32, optional: bool = False) -> Operand:
    return Operand(name, dtype, rank, "contiguous", optional)


def _image(name: str, layout: Layout = "rows", optional: bool = False) -> Operand:
    return Operand(name, DType.FLOAT32, 4, layout, optional)


def operand_sizes(call: Call, position: int) -> list[int]:
    return list(map(nominal, (*call.inputs, *call.outputs)[position].shape))


def _whole_panels(count: int) -> int:
    return count + -count % PANEL_WIDTH


def _rounded_words(depth: int) -> int:
    return ((math.ceil(depth / (2 * PANEL_WIDTH)) + 1) | 1) * PANEL_WIDTH


def _convolve_scratch(call: Call) -> int:
    given, pixels = call.parameters, math.prod(operand_sizes(call, -1)[:3])
    inputs = operand_sizes(call, 0)[3] // operand_sizes(call, 1)[0]
    depth = nominal(given["window_down"] * given["window_across"]) * inputs
    return min(pixels + _TILE_ROWS, _BLOCK_ROWS) * _rounded_words(depth) if given.get("in_bfloat16") else 0


def _winograd_scratch(call: Call) -> int:
    places, channels = operand_sizes(call, 2)[0], max(operand_sizes(call, 0)[3], operand_sizes(call, -1)[3])
    (images, height, width, _), step = operand_sizes(call, -1), math.isqrt(places) - 2
    tiles = min(images * math.ceil(height / step) * math.ceil(width / step), 54)  # MAX_TILES
    return (places + 1) * (tiles * _whole_panels(channels) + PANEL_WIDTH)


def _separable_scratch(call: Call) -> int:
    given, channels = call.parameters, operand_sizes(call, 1)[1]
    line = _whole_panels((given["left"] + operand_sizes(call, 0)[2] + given["right"]) * channels)
    (*_, width, inputs), columns = operand_sizes(call, 0), operand_sizes(call, -1)[2]
    floats = int(given["window_down"] * line + _whole_panels(columns * channels))
    if given.get("in_bfloat16"):
        neighbours = [given[role].shape for role in ("expansion", "projection") if role in given]
        floats += sum(panels * math.ceil(depth / 2) * PANEL_WIDTH for _, panels, depth, _ in neighbours)
        floats += min(max(width, columns), _BLOCK_ROWS) * _rounded_words(max(channels, inputs))
    return floats


WINDOW = {f"{what}_{axis}": int for what in ("window", "stride", "dilation") for axis in ("down", "across")}
MARGINS = dict.fromkeys(("top", "bottom", "left", "right"), int)
_BIAS, _RESIDUAL = contiguous("bias", 1, optional=True), _image("residual", optional=True)
_X, _OUT = _image("x"), [_image("out")]

# Weights in any format pass for float32.
_PANELS = [
    *(contiguous("weights", 4), contiguous("remainders", 4, optional=True)),
    *(contiguous("scales", 3, optional=True), contiguous("zeros", 3, optional=True)),
]
_ENCODING: dict[str, type] = {"format": Format, "block": int, "period": int}

CONVOLVE = define_kernel(
    "convolve",
    Source("convolve", _convolve_scratch),
    [_X, *_PANELS, _BIAS, _RESIDUAL],
    _OUT,
    **WINDOW,
    **_ENCODING,
    activation=Op,
    in_bfloat16=bool,
)
WINOGRAD = define_kernel(
    "winograd",
    Source("winograd", _winograd_scratch),
    [_X, *_PANELS, _image("spectra"), _BIAS, _RESIDUAL],
    _OUT,
    **_ENCODING,
    activation=Op,
)
WIDEN = define_kernel("widen", Source(WIDEN_FILE), _PANELS, [contiguous("out", 2)], **_ENCODING)
TRANSFORM_FILTERS = define_kernel("transform_filters", Source(WIDEN_FILE), _PANELS, _OUT, **_ENCODING)
TAKE_COLUMNS = define_kernel(
    "take_columns",
    Source(WIDEN_FILE),
    [*_PANELS, contiguous("columns", 1, DType.INT64)],
    [Operand("out", DType.FLOAT32, 2)],
    **_ENCODING,
)
DEPTHWISE = define_kernel(
    "depthwise", Source("depthwise"), [_X, contiguous("weights", 2), _BIAS, _RESIDUAL], _OUT, **WINDOW, activation=Op
)
SEPARABLE = define_kernel(
    "separable",
    Source("separable", _separable_scratch),
    [
        *(_X, contiguous("weights", 2), _BIAS, _RESIDUAL),
        *(contiguous(layer, 4, optional=True) for layer in ("expansion", "projection")),
        *(contiguous(f"{layer}_bias", 1, optional=True) for layer in ("expansion", "projection")),
    ],
    _OUT,
    **{name: int for name in (*WINDOW, *MARGINS) if not name.startswith("dilation")},
    **dict.fromkeys(("expansion_activation", "activation", "projection_activation"), Op),
    in_bfloat16=bool,
)
MAX_POOL = define_kernel("max_pool", Source("pool"), [_X], _OUT, **WINDOW)
AVERAGE_POOL = define_kernel("average_pool", Source("pool"), [_X], _OUT, **WINDOW, **MARGINS)
FILL_BORDER = define_kernel("fill_border", Source("border"), [], [contiguous("out", 4)], **MARGINS, value=float)

PACK = define_kernel("pack", Source("multiply"), [Operand("x", DType.FLOAT32, 3, "strided")], [contiguous("out", 4)])
MULTIPLY = define_kernel(
    "multiply",
    Source("multiply", lambda call: operand_sizes(call, 0)[3] * 64),
    [_image("a"), _image("b", "strided")],
    _OUT,
)
RECUR = define_kernel(
    "recur",
    Source("recur", lambda call: math.prod(operand_sizes(call, 0)[1:])),
    [contiguous("sums", 3), *_PANELS, _BIAS],
    [contiguous("outputs", 3), contiguous("states", 3)],
    **_ENCODING,
    reverse=bool,
)

REDUCE = define_kernel(
    "reduce", Source("reduce"), [contiguous("x", 3)], [contiguous("out", 2)], takes_maximum=bool, divisor=int
)
NORMALIZE = define_kernel(
    "normalize",
    Source("normalize"),
    [contiguous("x", 3), contiguous("scale", 1, optional=True), _BIAS],
    [contiguous("out", 3)],
    centres=bool,
    epsilon=float,
)
SOFTMAX = define_kernel("softmax", Source("softmax"), [contiguous("x", 2)], [contiguous("out", 2)])

OVERWRITE = define_kernel(
    "overwrite", Source("overwrite"), [_image("update"), Operand("starts", DType.INT64, 1, "strided")], _OUT, length=int
)
NONZERO = define_kernel(
    "nonzero", Source("select"), [contiguous("x", 1, DType.BOOL)], [contiguous("out", 1, DType.INT64)]
)
TOP_K = define_kernel(
    "top_k", Source("select"), [contiguous("keys", 2, DType.INT64)], [contiguous("out", 2, DType.INT64)]
)
SUPPRESS = define_kernel(
    "suppress",
    Source("suppress", lambda call: 2 * operand_sizes(call, 1)[2]),
    [contiguous("boxes", 3), contiguous("scores", 3), contiguous("iou_threshold", 0), contiguous("score_threshold", 0)],
    [contiguous("rows", 2, DType.INT64), contiguous("count", 0, DType.INT64)],
    limit=int,
    eta=float,
)
DRAW = define_kernel("draw", Source("random"), [], [contiguous("out", 1)], is_normal=bool)
