"""The types of values: tensors and sequences of tensors."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from irc.ir import dims
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = "tuple[Dim, ...]"
PartialShape: TypeAlias = "tuple[Dim | None, ...]"

MAX_RANK = 32  # NumPy 1.26 holds no more


class DType(enum.StrEnum):
    """An element type. Those that NumPy lacks are carried, value for value, in a wider one."""

    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT2 = "uint2"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT4E2M1 = "float4e2m1"
    FLOAT8E4M3FN = "float8e4m3fn"
    FLOAT8E4M3FNUZ = "float8e4m3fnuz"
    FLOAT8E5M2 = "float8e5m2"
    FLOAT8E5M2FNUZ = "float8e5m2fnuz"
    FLOAT8E8M0 = "float8e8m0"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"

    @classmethod
    def of(cls, dtype: npt.DTypeLike) -> DType:
        """The element type of NumPy arrays with this dtype."""
        found = _NATIVE.get(np.dtype(dtype))
        if found is None:
            raise InferenceError(f"the IR has no element type {np.dtype(dtype)}")
        return found

    @property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of the arrays that hold this type."""
        return _NUMPY[self]

    @property
    def is_carried(self) -> bool:
        """Whether NumPy lacks the type. Ops move, cast and quantise such values, but do no arithmetic on them."""
        return self in _CARRIERS

    @property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @property
    def is_integer(self) -> bool:
        return self.numpy.kind in "iu"

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest finite value of an integer or float type."""
        if self in _CARRIERS:
            return _CARRIERS[self][1:]
        if self.is_integer:
            return np.iinfo(self.numpy).min, np.iinfo(self.numpy).max
        return float(np.finfo(self.numpy).min), float(np.finfo(self.numpy).max)


_CARRIERS: dict[DType, tuple[str, float, float]] = {
    DType.INT2: ("int8", -2, 1),
    DType.INT4: ("int8", -8, 7),
    DType.UINT2: ("uint8", 0, 3),
    DType.UINT4: ("uint8", 0, 15),
    DType.FLOAT4E2M1: ("float32", -6, 6),
    DType.FLOAT8E4M3FN: ("float32", -448, 448),
    DType.FLOAT8E4M3FNUZ: ("float32", -240, 240),
    DType.FLOAT8E5M2: ("float32", -57344, 57344),
    DType.FLOAT8E5M2FNUZ: ("float32", -57344, 57344),
    DType.FLOAT8E8M0: ("float32", 2.0**-127, 2.0**127),
    DType.BFLOAT16: ("float32", -255 * 2.0**120, 255 * 2.0**120),
}
_NUMPY = {dtype: np.dtype(_CARRIERS[dtype][0] if dtype in _CARRIERS else dtype.value) for dtype in DType}
_NATIVE = {numpy: dtype for dtype, numpy in _NUMPY.items() if dtype not in _CARRIERS}
_PLAIN_SIZES = {int, dims.Expr, type(None)}


def _sizes(shape: Iterable[Dim | None]) -> PartialShape:
    sizes = tuple(shape)
    if _PLAIN_SIZES.issuperset(map(type, sizes)):
        return sizes
    return tuple(int(size) if isinstance(size, np.integer | int) else size for size in sizes)


def _optional_sizes(shape: Iterable[Dim | None] | None) -> PartialShape | None:
    return None if shape is None else _sizes(shape)


def _brackets(shape: PartialShape) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


@attrs.frozen(repr=False)
class TensorType:
    """A tensor of known rank.

    Inference writes None for a size it cannot tell. No value keeps one: the builder gives each a fresh symbol.
    """

    dtype: DType
    shape: PartialShape = attrs.field(converter=_sizes)

    def __repr__(self) -> str:
        return f"{self.dtype}{_brackets(self.shape)}"

    @property
    def is_static(self) -> bool:
        """Whether every size is an int."""
        return {int}.issuperset(map(type, self.shape))


@attrs.frozen(repr=False)
class SequenceType:
    """A list of tensors of one dtype and rank.

    A size of None may differ between elements. A shape of None means that the sequence is empty.
    """

    dtype: DType
    shape: PartialShape | None = attrs.field(converter=_optional_sizes)

    def __repr__(self) -> str:
        return f"sequence<{self.dtype}{'' if self.shape is None else _brackets(self.shape)}>"


Type: TypeAlias = TensorType | SequenceType


def map_sizes(type_: Type, change: Callable[[Dim], Dim | None]) -> Type:
    """The type with `change` applied to each size that it states."""
    if type_.shape is None:
        return type_
    return type(type_)(type_.dtype, [None if size is None else change(size) for size in type_.shape])


def compatible(a: Type, b: Type) -> bool:
    """Whether one value could have both types: nothing in them provably differs."""
    if a is b or a == b:
        return True
    if type(a) is not type(b) or a.dtype != b.dtype:
        return False
    if a.shape is None or b.shape is None:
        return True
    return len(a.shape) == len(b.shape) and all(
        x is None or y is None or dims.equal(x, y) is not False for x, y in zip(a.shape, b.shape, strict=True)
    )


def join(a: Type, b: Type) -> Type:
    """The type of a value that has either type. Sizes that may differ become None."""
    if type(a) is type(b) and a.dtype == b.dtype:
        if a.shape is None or b.shape is None:
            return b if a.shape is None else a
        if len(a.shape) == len(b.shape):
            return type(a)(a.dtype, [x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)])
    raise InferenceError(f"{a} and {b} have no common type: kind, dtype and rank must agree")


def without_symbols(type_: Type) -> Type:
    """The type with its static sizes alone."""
    return map_sizes(type_, lambda size: size if isinstance(size, int) else None)


def widen_like(type_: Type, example: Type) -> Type:
    """The type with None wherever `example` has it. An empty sequence takes the example's shape."""
    if type(type_) is not type(example) or type_.dtype != example.dtype or example.shape is None:
        return type_
    if type_.shape is None:
        return example
    if len(type_.shape) != len(example.shape):
        return type_
    pairs = zip(type_.shape, example.shape, strict=True)
    return type(type_)(type_.dtype, [None if other is None else size for size, other in pairs])
