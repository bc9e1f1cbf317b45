"""Casts and rearrangements that emitters put around a node. Each folds a constant and undoes its own inverse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from irc.backends.onnx.graph import Graph, Input, Tensor
from irc.formats.onnx import DTYPE_CODES
from irc.ir import DType, Value


def cast(g: Graph, x: Value, dtype: DType) -> Tensor:
    """Indices or sizes in the one dtype that an op takes for them."""
    if x.const is not None:
        return g.const(x.const, dtype)
    return g.tensor(x) if x.dtype == dtype else g.add("Cast", x, to=DTYPE_CODES[dtype])


def int64(g: Graph, x: Value) -> Tensor:
    return cast(g, x, DType.INT64)


def indices(g: Graph, x: Value) -> Tensor:
    """For ops that take either width."""
    return g.tensor(x) if x.dtype == DType.INT32 else int64(g, x)


def transpose(g: Graph, source: Input, perm: Iterable[int]) -> Tensor:
    x, order = g.tensor(source), list(perm)
    if inner := x.made_by("Transpose"):
        x, order = g.tensor(inner.inputs[0]), [inner.attributes["perm"][axis] for axis in order]
    if order == sorted(order):
        return x
    if x.constant:
        return g.const(x.constant.value.transpose(order), x.constant.dtype)
    return g.add("Transpose", x, perm=order)


def squeeze(g: Graph, source: Input, axes: Sequence[int]) -> Tensor:
    x, dropped = g.tensor(source), sorted(axes)
    if not dropped:
        return x
    if (inner := x.made_by("Unsqueeze")) and inner.inputs[1] is g.tensor(dropped):
        return g.tensor(inner.inputs[0])
    return g.add("Squeeze", x, dropped)


def unsqueeze(g: Graph, source: Input, axes: Sequence[int]) -> Tensor:
    x, added = g.tensor(source), sorted(axes)
    if not added:
        return x
    if x.constant:
        return g.const(np.expand_dims(x.constant.value, added), x.constant.dtype)
    if (inner := x.made_by("Squeeze")) and inner.inputs[1] is g.tensor(added):
        return g.tensor(inner.inputs[0])
    if (inner := x.made_by("Gather")) and added == [inner.attributes["axis"]]:
        index = g.tensor(inner.inputs[1]).constant
        if index and index.value.ndim == 0:
            return pick(g, inner.inputs[0], added[0], [index.value.item()])
    return g.add("Unsqueeze", x, added)


def pick(g: Graph, source: Input, axis: int, positions: Sequence[int]) -> Tensor:
    """The slices at `positions`. A run of a tensor's sizes is one Shape node."""
    x, (first, *_) = g.tensor(source), positions
    whole = x.made_by("Shape")
    is_run = first >= 0 and list(positions) == list(range(first, first + len(positions)))
    if whole and not whole.attributes and is_run and g.opset >= 15:
        return g.add("Shape", whole.inputs[0], start=first, end=first + len(positions))
    return g.add("Gather", x, positions, axis=axis)


def concat(g: Graph, sources: Iterable[Input], axis: int = 0) -> Tensor:
    parts: list[Tensor] = []
    for part in map(g.tensor, sources):
        parts[-1:] = _joined(g, parts[-1], part) if parts else [part]
    return parts[0] if len(parts) == 1 else g.add("Concat", *parts, axis=axis)


def _joined(g: Graph, a: Tensor, b: Tensor) -> list[Tensor]:
    if a.constant and b.constant and a.constant.value.ndim == 1:
        return [g.const(np.concatenate([a.constant.value, b.constant.value]), a.constant.dtype)]
    first, second = a.made_by("Shape"), b.made_by("Shape")
    if first and second and first.inputs == second.inputs and first.attributes and second.attributes:
        left, right = first.attributes, second.attributes
        if left["end"] == right["start"]:
            return [g.add("Shape", first.inputs[0], start=left["start"], end=right["end"])]
    return [a, b]
