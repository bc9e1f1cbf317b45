"""Ops that read a tensor between its elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from irc.ir import checks, dims
from irc.ir.checks import FLOAT, REAL, common_dtype, require
from irc.ir.dims import Dim
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, define_op
from irc.ir.ops.spatial import Spatial
from irc.ir.types import DType, TensorType

if TYPE_CHECKING:
    from irc.ir.builder import Builder

Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
Coordinates: TypeAlias = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "crop"
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@define_op("resize")
class Resize(Op):
    """Resamples each of `axes` to its element of `sizes`. Interpolated integers are rounded to the nearest.

    On an axis that goes from `n` elements to `m`, with `s = m / n` unless the float32 vector `scales` gives it,
    result element `i` is read at the position that `coordinates` names:

    - `asymmetric`: `i / s`.
    - `half_pixel`: `(i + 1/2) / s - 1/2`. `pytorch_half_pixel` differs in giving 0 where `m` is 1.
    - `half_pixel_symmetric`: `half_pixel` plus `(n - m / s) / 2`.
    - `align_corners`: `i * (n - 1) / (m - 1)`, or 0 where `m` is 1.
    - `crop`: evenly from `roi[0] * (n - 1)` to `roi[1] * (n - 1)`, or their middle where `m` is 1. `roi` is float32
      `[2, len(axes)]`. A position off the axis reads `fill`.

    `nearest` takes the element that `rounding` picks; `cubic` is Keys's filter with `cubic_coefficient`.
    `antialias` widens a linear or cubic filter by `1 / s` when shrinking. Taps off the axis repeat its edge, or with
    `exclude_outside` are dropped and the rest renormalised.

    Positions are float32. The `onnx` convention divides by `s`, and takes all within 1e-6 of a half for a tie. The
    `tensorflow` one multiplies by `n / m`, which may break a tie of `nearest` the other way, and rounds the
    positions of a plain `cubic` to 1/1024.
    """

    axes: tuple[int, ...]
    mode: Interpolation = "nearest"
    coordinates: Coordinates = "half_pixel"
    rounding: Rounding = "round_prefer_floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    fill: float = 0.0
    convention: Literal["onnx", "tensorflow"] = "onnx"
    sized_by_scales: bool = False
    """A promise that each size is `floor(n * scale)`, for targets that take either sizes or scales."""

    def infer(self, x: Value, sizes: Value, scales: Value | None = None, roi: Value | None = None) -> TensorType:
        checks.check_axes(self.axes, x.rank)
        require((roi is not None) == (self.coordinates == "crop"), "a roi goes with, and only with, crop coordinates")
        require(scales is not None or not self.sized_by_scales, "sized_by_scales needs scales")
        for operand, extent, what in ((scales, (len(self.axes),), "scales"), (roi, (2, len(self.axes)), "roi")):
            if operand is not None:
                require(operand.dtype == DType.FLOAT32, f"{what} must be float32, got {operand.dtype}")
                checks.check_shape(operand, extent, what)
        shape: list[Dim | None] = list(x.shape)
        for axis, size in zip(self.axes, checks.sizes_in(sizes, "sizes", len(self.axes)), strict=True):
            require(size is None or dims.at_most(0, size) is not False, f"a size is negative: {size}")
            shape[axis] = size
        return TensorType(x.dtype if self.mode == "nearest" else common_dtype(x, kinds=REAL), shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axes=[perm.index(axis) for axis in self.axes]), *operands)

    def whole_factors(self, x: Value, result: Value) -> list[int] | None:
        """The whole number by which each resized axis grows, if there is one."""
        before, after = x.shape, result.shape
        pairs = [(after[axis] // before[axis] if before[axis] != 0 else 0, axis) for axis in self.axes]
        factors = [n for n, axis in pairs if isinstance(n, int) and n and n * before[axis] == after[axis]]
        return factors if len(factors) == len(pairs) else None

    def may_tie(self, x: Value, result: Value) -> bool:
        """Whether a position may lie halfway between two elements, where the conventions of `nearest` differ."""
        return self.coordinates == "align_corners" or not self.whole_factors(x, result)

    def has_exact_positions(self, x: Value, result: Value) -> bool:
        """Whether each size grows by a small power of two, so that `nearest` does not depend on how floats round."""
        return not self.may_tie(x, result) and set(self.whole_factors(x, result) or ()) <= {1, 2, 4, 8}

    @classmethod
    def from_tensorflow(
        cls, axes: Iterable[int], mode: Interpolation, align_corners: bool, half_pixel_centers: bool
    ) -> Resize:
        """TensorFlow's ResizeNearestNeighbor, ResizeBilinear or ResizeBicubic with these flags."""
        rule: Coordinates = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
        op = cls(tuple(axes), mode, rule, convention="tensorflow")
        if mode == "nearest":
            return op.replace(rounding="floor" if rule == "asymmetric" else "round_prefer_ceil")
        if mode == "cubic" and rule == "half_pixel":
            return op.replace(cubic_coefficient=-0.5, exclude_outside=True)
        return op

    def tensorflow_flags(self) -> tuple[bool, bool] | None:
        """The `align_corners` and `half_pixel_centers` that give this op without `scales`, `convention` aside."""
        telling = {"nearest": ["rounding"], "linear": [], "cubic": ["cubic_coefficient", "exclude_outside"]}[self.mode]
        for flags in ((False, False), (True, False), (False, True)):
            rebuilt = self.from_tensorflow(self.axes, self.mode, *flags)
            names = ["coordinates", "antialias", *telling]
            if all(getattr(rebuilt, name) == getattr(self, name) for name in names):
                return flags
        return None


@define_op("grid_sample")
class GridSample(Spatial):
    """Reads `x` at the points of `grid`, `[batch, *result sizes, spatial rank]`, whose coordinates run last axis first.

    -1 and 1 are the outer edges of an axis, or with `align_corners` the centres of its end elements. Beyond them lie
    `zeros`, the `border` element or a `reflection`. `nearest` rounds ties to even; `cubic` has the coefficient -0.75.
    """

    mode: Interpolation = "linear"
    padding: Literal["zeros", "border", "reflection"] = "zeros"
    align_corners: bool = False

    def infer(self, x: Value, grid: Value) -> TensorType:
        batch, sizes, channels = self.unpack(x)
        common_dtype(grid, kinds=FLOAT)
        checks.check_rank(grid, x.rank, "the grid")
        checks.same_size(grid.shape[-1], len(sizes), "the grid's last size and the spatial rank")
        batch = checks.same_size(batch, grid.shape[0], "the batch sizes")
        return TensorType(common_dtype(x, kinds=FLOAT), self.pack(batch, grid.shape[1:-1], channels))
