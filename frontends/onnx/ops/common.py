"""What the op families share."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from irc.formats.onnx import dtype_of
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.onnx.lowering import KEEPS_STORAGE, LOWERINGS, Lowering, SourceNode
from irc.ir import Builder, DType, Value
from irc.ir.sizes import size_of


def moves_data(*source_ops: str) -> Callable[[Lowering], Lowering]:
    """Register a lowering that takes every dtype as it is."""
    KEEPS_STORAGE.update(source_ops)
    return LOWERINGS.register(*source_ops)


def scalar(b: Builder, x: Value) -> Value:
    """Exporters write scalars as tensors of one element, of any rank."""
    return b.reshape(x, [])


def size_vector(sizes: Value) -> Value:
    """Check that a vector of sizes gives its user a known rank."""
    if sizes.static_shape is None:
        raise Unsupported("the rank of its result depends on run-time values; try --input-shape")
    return sizes


def stated_dtype(node: SourceNode, name: str, default: DType) -> DType:
    """The dtype in an attribute that may be absent, or 0 for undefined."""
    return dtype_of(node[name]) if node.get(name) else default


def natural_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    return tuple(normalise_axis(axis, rank) for axis in axes)


def at_least_float32(b: Builder, x: Value) -> Value:
    """`x` in a float type that has room for intermediate results."""
    return b.cast(x, DType.FLOAT32 if x.dtype.is_float and x.dtype != DType.FLOAT64 else DType.FLOAT64)


def as_matrix(b: Builder, x: Value, axis: int) -> Value:
    """A matrix whose rows span the axes from `axis` on."""
    rows, columns = size_of(b, x, *range(axis)), size_of(b, x, *range(axis, x.rank))
    # A -1 spares the run-time arithmetic, but is ambiguous beside a size that may be 0.
    if rows.const is None and columns.const:
        return b.reshape(x, [-1, columns])
    return b.reshape(x, [rows, -1 if columns.const is None and rows.const else columns])
