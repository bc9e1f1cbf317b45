"""The one op that the graph itself knows: the constant."""

from __future__ import annotations

import zlib
from collections.abc import Hashable

import attrs
import numpy as np
import numpy.typing as npt

from irc.ir.errors import InferenceError
from irc.ir.op import Op, define_op
from irc.ir.types import Array, DType, TensorType

# Larger constants are hashed by a sample, so that CSE does not read every weight. Equality still compares all.
_MAX_HASHED_BYTES = 2**18
# Enough to tell different weights apart, while few pages of a mapped file are touched.
_HASHED_SAMPLES = 256
# In elements. A dense copy of a broadcast up to this size takes a few megabytes at most.
_MAX_DENSE_COPY = 2**20


def _read_only(value: npt.ArrayLike) -> Array:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view


def compact(array: Array) -> Array:
    """The array without the repeats of its broadcast axes, which take no memory and must not be given any."""
    if 0 not in array.strides:
        return array
    return array[(*(slice(1) if stride == 0 else slice(None) for stride in array.strides), ...)]


def is_huge_broadcast(array: Array) -> bool:
    """Whether a dense copy would take real memory that the array itself does not."""
    return array.size > max(compact(array).size, _MAX_DENSE_COPY)


@attrs.frozen(eq=False)
class _Bits:
    """An array as a dictionary key, compared bit for bit. Large weights are hashed by a sample, and so stay unread."""

    array: Array

    def __hash__(self) -> int:
        stored = compact(self.array)
        sample = stored if stored.nbytes <= _MAX_HASHED_BYTES else stored.flat[:: stored.size // _HASHED_SAMPLES + 1]
        return zlib.crc32(sample.tobytes())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Bits):
            return False
        a, b = compact(self.array), compact(other.array)
        bits = f"u{a.itemsize}" if a.dtype.kind != "c" else f"V{a.itemsize}"
        return np.array_equal(a.view(bits), b.view(bits))


@define_op("constant")
class Constant(Op):
    """A fixed tensor. The array is never copied or written, and may be memory-mapped or broadcast."""

    value: Array = attrs.field(converter=_read_only, eq=attrs.cmp_using(np.array_equal), hash=False)
    dtype: DType = attrs.Factory(lambda self: DType.of(self.value.dtype), takes_self=True)

    def infer(self) -> TensorType:
        if self.value.dtype != self.dtype.numpy:
            raise InferenceError(f"{self.dtype} is held in arrays of {self.dtype.numpy}, not {self.value.dtype}")
        return TensorType(self.dtype, self.value.shape)

    def key(self) -> Hashable:
        return self.dtype, self.value.shape, _Bits(self.value)
