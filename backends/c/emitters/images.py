"""What the emitters of convolutions and pools share. The kernels see a sequence as an image of one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from irc.backends.c.builder import CBuilder, is_float32
from irc.backends.c.kernels import CONVOLVE, FILL_BORDER
from irc.backends.c.panels import panels_of
from irc.backends.program.fusion import Layer
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Call, KernelSpec, Parameter, buffers_read
from irc.backends.program.views import View, nominal
from irc.ir import Dim, Node, dims, ops

# With fewer products for each run of inputs, rounding those to bfloat16 takes longer than it saves.
_LEAST_ROUNDED_WORK = 1024
# A layer that overwrites its residual must add that after its first pass, and any further passes round more coarsely.
_DEEPEST_IN_PLACE = 512

T = TypeVar("T")
Margins: TypeAlias = Sequence[tuple[Dim, Dim]]
"""The amounts before and after each spatial axis."""


def is_image_op(node: Node[ops.Windowed]) -> bool:
    return is_float32(node) and node.op.layout == "channels_last" and node.operands[0].rank in (3, 4)


def as_image(x: View) -> View:
    return x if x.rank == 4 else x.repeated(1, 1)


def as_pair(values: Sequence[T], neutral: T) -> tuple[T, T]:
    return (neutral, *values)[-2], values[-1]


def margins_of(op: ops.Windowed, sizes: Sequence[Dim], window: Sequence[Dim]) -> Margins:
    if not isinstance(op.pads, str):
        return op.pads
    margins = []
    for size, extent, stride, dilation in zip(sizes, window, op.strides, op.dilations, strict=True):
        total = dims.maximum((dims.ceildiv(size, stride) - 1) * stride + (extent - 1) * dilation + 1 - size, 0)
        small = total // 2
        margins.append((small, total - small) if op.pads == "same_upper" else (total - small, small))
    return margins


def margin_fields(margins: Margins) -> dict[str, Dim]:
    (top, bottom), (left, right) = as_pair(margins, (0, 0))
    return {"top": top, "bottom": bottom, "left": left, "right": right}


def padded_image(
    p: CBuilder, x: View, margins: Margins, fill: Parameter = 0.0, border: KernelSpec = FILL_BORDER
) -> View:
    """The copy into the middle is mostly forwarded, so that the layer before writes there."""
    image, pairs = as_image(x), as_pair(margins, (0, 0))
    if all(amount == 0 for pair in pairs for amount in pair):
        return image
    sizes = [size + sum(pair) for size, pair in zip(image.shape[1:3], pairs, strict=True)]
    padded = inner = p.alloc(x.dtype, (image.shape[0], *sizes, image.shape[3]), "padded")
    p.call(border, out=padded, **margin_fields(margins), value=fill)
    for axis, (before, _) in enumerate(pairs, 1):
        inner = inner.sliced(axis, before, image.shape[axis])
    p.assign(inner, Element(image))
    return padded


def window_fields(
    window: Sequence[Dim], strides: Sequence[int] = (1,), dilations: Sequence[int] = (1,)
) -> dict[str, Dim]:
    fields: dict[str, Dim] = {}
    steps: dict[str, Sequence[Dim]] = {"window": window, "stride": strides, "dilation": dilations}
    for name, values in steps.items():
        fields[f"{name}_down"], fields[f"{name}_across"] = as_pair(values, 1)
    return fields


def convolve(p: CBuilder, image: View, filters: View, groups: int, out: View, fields: dict[str, Parameter]) -> None:
    work = dims.product(filters.shape[-3:]) // groups
    in_bfloat16 = p.in_bfloat16 and nominal(work) >= _LEAST_ROUNDED_WORK
    panels = panels_of(p, filters, groups, in_bfloat16=in_bfloat16)
    p.call(CONVOLVE, image, panels.words, out=out, **panels.fields, **fields, in_bfloat16=in_bfloat16 or None)
    call, residual = p.steps[-1], fields.get("residual")
    assert isinstance(call, Call)
    is_shallow = dims.at_most(dims.product(filters.shape[:-1]), _DEEPEST_IN_PLACE)
    if is_shallow and residual and residual.is_whole and buffers_read(call).count(residual.buffer) == 1:
        call.may_overwrite = (residual.buffer,)


def bias_of(p: CBuilder, layer: Layer, channels: Dim) -> View | None:
    return p.broadcast(p[layer.node.operands[2]], [channels]) if len(layer.node.operands) > 2 else None


def residual_of(p: CBuilder, layer: Layer, out: View) -> View | None:
    return p.broadcast(p[layer.residual], out.shape) if layer.residual else None


def with_four_axes(p: CBuilder, x: View) -> View:
    """With leading axes added, or those beyond four merged."""
    if x.rank <= 4:
        return x.repeated(0, *[1] * (4 - x.rank))
    return p.reshaped(x, (dims.product(x.shape[:-3]), *x.shape[-3:]))
