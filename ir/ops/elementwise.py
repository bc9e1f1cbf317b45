"""What all ops that work element by element share, and those of them that take any dtype.

Operands broadcast as in NumPy and share one dtype; nothing is promoted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from irc.ir import dims
from irc.ir.checks import BOOL, FLOAT, NUMBER, broadcast_shapes, common_dtype
from irc.ir.dims import Dim
from irc.ir.graph import Value
from irc.ir.op import Op, Trait, define_op
from irc.ir.types import Array, DType, TensorType

COMMUTING = Trait.ELEMENTWISE | Trait.COMMUTATIVE


def _map_contents(function: Callable[..., Any] | None, *operands: Value) -> Array | None:
    arrays = [operand.contents for operand in operands]
    if function is None or any(array is None for array in arrays):
        return None
    limits = np.iinfo(np.int32 if operands[0].dtype == DType.INT32 else np.int64)

    def apply(*elements: Any) -> Any:
        result = None if None in elements else function(*elements)
        # Python's ints do not wrap as the tensor's would.
        overflows = isinstance(result, int) and not limits.min <= result <= limits.max
        return None if overflows or dims.is_unknown(result) else result

    return np.asarray(np.frompyfunc(apply, len(arrays), 1)(*arrays), object)


def _tensor_type(x: Value) -> TensorType:
    """Most results have an operand's type. Sharing it saves making it, and later comparing it."""
    return x.type if isinstance(x.type, TensorType) else TensorType(x.dtype, x.shape)


class Unary(Op):
    """The base of ops with one operand and a result of its type."""

    __slots__ = ()
    traits = Trait.ELEMENTWISE
    kinds: ClassVar[str] = FLOAT
    symbolic: ClassVar[Callable[..., Any] | None] = None
    """The op on one element of symbolic contents."""

    def infer(self, x: Value) -> TensorType:
        common_dtype(x, kinds=self.kinds)
        return _tensor_type(x)

    def contents(self, x: Value) -> Array | None:
        return _map_contents(type(self).symbolic, x)


class Binary(Op):
    """The base of ops with two broadcast operands and a result of their dtype."""

    __slots__ = ()
    traits = Trait.ELEMENTWISE
    kinds: ClassVar[str] = NUMBER
    symbolic: ClassVar[Callable[..., Any] | None] = None
    """The op on one pair of elements of symbolic contents."""

    def infer(self, a: Value, b: Value) -> TensorType:
        dtype = common_dtype(a, b, kinds=self.kinds)
        if b.shape in (a.shape, ()):
            return _tensor_type(a)
        return TensorType(dtype, broadcast_shapes(a.shape, b.shape))

    def contents(self, a: Value, b: Value) -> Array | None:
        return _map_contents(type(self).symbolic, a, b)


@define_op("where")
class Where(Op):
    """`a` where the bool `condition` holds, else `b`."""

    traits = Trait.ELEMENTWISE

    def infer(self, condition: Value, a: Value, b: Value) -> TensorType:
        common_dtype(condition, kinds=BOOL)
        return TensorType(common_dtype(a, b), broadcast_shapes(condition.shape, a.shape, b.shape))

    def contents(self, condition: Value, a: Value, b: Value) -> Array | None:
        def choose(holds: bool | None, x: Dim | None, y: Dim | None) -> Dim | None:
            return x if holds or x == y else None if holds is None else y

        arrays = [x.contents for x in (condition, a, b) if x.contents is not None]
        return np.asarray(np.frompyfunc(choose, 3, 1)(*arrays), object) if len(arrays) == 3 else None


@define_op("cast")
class Cast(Op):
    """Converts to `dtype`.

    Floats round to the nearest float, and toward zero to integers. Integers wrap. Anything but zero is true.
    A complex number loses its imaginary part.
    """

    traits = Trait.ELEMENTWISE
    dtype: DType

    def infer(self, x: Value) -> TensorType:
        return TensorType(self.dtype, x.shape)

    def contents(self, x: Value) -> Array | None:
        def convert(element: Dim) -> Dim | None:
            if self.dtype == DType.BOOL:
                return dims.differ(element, 0)
            if isinstance(element, int):
                return int(np.int64(element).astype(self.dtype.numpy))
            return element  # a model that holds its sizes in int32 relies on their fitting

        return _map_contents(convert, x)
