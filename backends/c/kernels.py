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
    family: str = ""
    """The kernels of a family are compiled only for models that call one of them. Those of none are shared by all."""
    multiplies_bytes: bool = False
    """Whether it calls the dot products of simd/, which not every processor with AVX-512 or NEON has."""


SOURCES: dict[KernelSpec, Source] = {}
FORMULA_FILE = "formula"
"""Its kernel runs maps, so it has no signature."""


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


def _winograd_scratch(call: Call) -> int:
    places, channels = operand_sizes(call, 2)[0], max(operand_sizes(call, 0)[3], operand_sizes(call, -1)[3])
    (images, height, width, _), step = operand_sizes(call, -1), math.isqrt(places) - 2
    tiles = min(images * math.ceil(height / step) * math.ceil(width / step), 54)  # MOST_TILES
    return (places + 1) * (tiles * _whole_panels(channels) + PANEL_WIDTH)


def _separable_scratch(call: Call) -> int:
    given, channels = call.parameters, operand_sizes(call, 1)[1]
    line = _whole_panels((given["left"] + operand_sizes(call, 0)[2] + given["right"]) * channels)
    return int(given["window_down"] * line + operand_sizes(call, -1)[2] * channels)


_WINDOW = {f"{what}_{axis}": int for what in ("window", "stride", "dilation") for axis in ("down", "across")}
_MARGINS = dict.fromkeys(("top", "bottom", "left", "right"), int)
_BIAS, _RESIDUAL = contiguous("bias", 1, optional=True), _image("residual", optional=True)
_X, _OUT = _image("x"), [_image("out")]

CONVOLVE = define_kernel(
    "convolve", Source("convolve"), [_X, contiguous("weights", 4), _BIAS, _RESIDUAL], _OUT, **_WINDOW, activation=Op
)
WINOGRAD = define_kernel(
    "winograd",
    Source("winograd", _winograd_scratch),
    [_X, contiguous("weights", 4), contiguous("spectra", 4), _BIAS, _RESIDUAL],
    _OUT,
    activation=Op,
)
DEPTHWISE = define_kernel(
    "depthwise", Source("depthwise"), [_X, contiguous("weights", 2), _BIAS, _RESIDUAL], _OUT, **_WINDOW, activation=Op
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
    **{name: int for name in (*_WINDOW, *_MARGINS) if not name.startswith("dilation")},
    **dict.fromkeys(("expansion_activation", "activation", "projection_activation"), Op),
)
MAX_POOL = define_kernel("max_pool", Source("pool"), [_X], _OUT, **_WINDOW)
AVERAGE_POOL = define_kernel("average_pool", Source("pool"), [_X], _OUT, **_WINDOW, **_MARGINS)
FILL_BORDER = define_kernel("fill_border", Source("border"), [], [contiguous("out", 4)], **_MARGINS, value=float)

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
    [contiguous("sums", 3), contiguous("weights", 4), _BIAS],
    [contiguous("outputs", 3), contiguous("states", 3)],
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

QUANTIZE_DYNAMICALLY = define_kernel(
    "quantize_dynamically",
    Source("bytes", family="integers"),
    [contiguous("x", 1)],
    [contiguous("codes", 1, DType.UINT8), contiguous("scale", 0), contiguous("zero_point", 0, DType.UINT8)],
)
MULTIPLY_BYTES = define_kernel(
    "multiply_bytes",
    Source(
        "bytes",
        lambda call: operand_sizes(call, -1)[1] + operand_sizes(call, 0)[0] * operand_sizes(call, 2)[2],
        "integers",
        multiplies_bytes=True,
    ),
    [
        *(
            contiguous("x", 2, DType.UINT8),
            contiguous("zero_point", 0, DType.UINT8),
            contiguous("weights", 4, DType.INT32),
        ),
        *(contiguous("centred_sums", 1, DType.INT32), contiguous("weight_zeros", 1, DType.INT32, optional=True)),
    ],
    [contiguous("out", 2, DType.INT32)],
)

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
