"""The checks and shape rules that inference functions share. Each raises `InferenceError`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from irc.ir import dims
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError
from irc.ir.types import DType, PartialShape, Shape

if TYPE_CHECKING:
    from irc.ir.graph import Value

# Sets of element types, as NumPy's kind letters.
BOOL, INTEGER, FLOAT, COMPLEX = "b", "iu", "f", "c"
REAL = INTEGER + FLOAT
INEXACT = FLOAT + COMPLEX
NUMBER = REAL + COMPLEX
ANY = "*"

_KIND_NAMES = {"b": "bool", "i": "signed integer", "u": "unsigned integer", "f": "float", "c": "complex"}
# The most parts or sizes that one node may list. Each is a Python object, so a damaged count could exhaust memory.
MAX_COUNT = 2**20


def require(condition: object, rule: str) -> None:
    if not condition:
        raise InferenceError(rule)


def common_dtype(*values: Value, kinds: str = ANY) -> DType:
    """The one dtype of all these values, which must be of the given kinds."""
    dtype = values[0].dtype
    for value in values[1:]:
        if value.dtype != dtype:
            raise InferenceError(f"operands must have one dtype, got {dtype} and {value.dtype}")
    if kinds != ANY:
        if dtype.numpy.kind not in kinds:
            raise InferenceError(f"needs {' or '.join(_KIND_NAMES[kind] for kind in kinds)} operands, got {dtype}")
        if dtype.is_carried:
            raise InferenceError(f"{dtype} is a storage type; cast it before computing")
    return dtype


def check_axes(axes: Sequence[int], rank: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
        raise InferenceError(f"axes must be distinct and from 0 to {rank - 1}, got {list(axes)}")


def check_rank(value: Value, rank: int, what: str) -> None:
    if value.rank != rank:
        raise InferenceError(f"{what} must have rank {rank}, got {value.type}")


def check_indices(*values: Value) -> None:
    for value in values:
        if value.dtype not in (DType.INT32, DType.INT64):
            raise InferenceError(f"sizes and indices are int32 or int64, got {value.dtype}")


def same_size(a: Dim, b: Dim, what: str) -> Dim:
    """The more telling of two sizes that must be equal at run time."""
    if dims.equal(a, b) is False:
        raise InferenceError(f"{what} must match, got {a} and {b}")
    return b if isinstance(b, int) else a


def check_shape(value: Value, shape: Shape, what: str) -> None:
    check_rank(value, len(shape), what)
    if any(dims.equal(a, b) is False for a, b in zip(value.shape, shape, strict=True)):
        raise InferenceError(f"{what} must have shape {list(shape)}, got {value.type}")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result: list[Dim] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(distinct := set(sizes) - {1}) < 2:
            result.append(distinct.pop() if distinct else 1)
            continue
        if sum(isinstance(size, int) for size in distinct) > 1:
            raise InferenceError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
        result.append(dims.broadcast(*sizes))
    return tuple(reversed(result))


def check_broadcasts_to(value: Value, shape: Shape, what: str) -> None:
    """The value must broadcast to `shape` without widening it."""
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if value.rank > len(shape) or any(dims.equal(a, 1) is False and dims.equal(a, b) is False for a, b in pairs):
        raise InferenceError(f"{what} of type {value.type} does not broadcast to {list(shape)}")


def check_per_row(value: Value, shape: Shape, what: str) -> None:
    """The value must be an int64 scalar, or have one entry per row of axis 0 of `shape`."""
    require(value.dtype == DType.INT64, f"{what} must be int64, got {value.dtype}")
    if value.rank:
        check_shape(value, shape[:1], what)


def sizes_in(vector: Value, what: str, length: int | None = None) -> PartialShape:
    """What is known of each element of a vector of sizes, whose length must be static."""
    check_indices(vector)
    check_rank(vector, 1, what)
    (count,) = vector.shape
    if not isinstance(count, int):
        raise InferenceError(f"the length of {what} must be known when compiling, got {vector.type}")
    require(length in (None, count), f"{what} must have {length} elements, got {count}")
    if (contents := vector.contents if vector.const is None else vector.const) is not None:
        return tuple(contents.tolist())
    require(count <= MAX_COUNT, f"{what} has too many elements: {count}")
    return (None,) * count


def size_in(scalar: Value, what: str) -> Dim | None:
    """What is known of an integer scalar."""
    check_indices(scalar)
    check_rank(scalar, 0, what)
    return None if scalar.contents is None else scalar.contents.item()


def with_size(shape: PartialShape, axis: int, size: Dim | None) -> PartialShape:
    return (*shape[:axis], size, *shape[axis + 1 :])
