"""ONNX's element types, and the bytes of its tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from irc.ir import Array, DType

DTYPE_CODES = {
    DType.FLOAT32: 1, DType.UINT8: 2, DType.INT8: 3, DType.UINT16: 4, DType.INT16: 5, DType.INT32: 6, DType.INT64: 7,
    DType.BOOL: 9, DType.FLOAT16: 10, DType.FLOAT64: 11, DType.UINT32: 12, DType.UINT64: 13,
    DType.COMPLEX64: 14, DType.COMPLEX128: 15, DType.BFLOAT16: 16,
    DType.FLOAT8E4M3FN: 17, DType.FLOAT8E4M3FNUZ: 18, DType.FLOAT8E5M2: 19, DType.FLOAT8E5M2FNUZ: 20,
    DType.UINT4: 21, DType.INT4: 22, DType.FLOAT4E2M1: 23, DType.FLOAT8E8M0: 24, DType.UINT2: 25, DType.INT2: 26,
}  # fmt: skip
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_STRING = 8

_NARROW_BITS = {DType.INT2: 2, DType.UINT2: 2, DType.INT4: 4, DType.UINT4: 4, DType.FLOAT4E2M1: 4, DType.BFLOAT16: 16}
# Each type's mantissa bits, exponent bias, and the codes that are not numbers.
_SMALL_FLOATS = {
    DType.FLOAT4E2M1: (1, 1, []),
    DType.FLOAT8E4M3FN: (3, 7, [0x7F, 0xFF]),
    DType.FLOAT8E4M3FNUZ: (3, 8, [0x80]),
    DType.FLOAT8E5M2: (2, 15, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF]),
    DType.FLOAT8E5M2FNUZ: (2, 16, [0x80]),
}


class UnknownDTypeError(ValueError):
    """An ONNX element type that the IR lacks."""


def dtype_of(code: int) -> DType:
    """The dtype that a `TensorProto.DataType` stands for."""
    if code not in _DTYPES:
        raise UnknownDTypeError("the IR has no strings" if code == _STRING else f"element type {code} is unknown")
    return _DTYPES[code]


def bit_width(dtype: DType) -> int:
    """The bits that one element takes in a file."""
    return _NARROW_BITS.get(dtype, 8) if dtype.is_carried else 8 * dtype.numpy.itemsize


def byte_count(dtype: DType, shape: Sequence[int]) -> int:
    return -(-math.prod(shape) * bit_width(dtype) // 8)


def unpack(data: Array, dtype: DType, shape: Sequence[int]) -> Array:
    """The tensor that these `byte_count` bytes hold. It shares their memory unless the dtype is carried."""
    if not dtype.is_carried:
        return data.view(dtype.numpy).reshape(shape)
    if dtype == DType.BFLOAT16:
        return np.left_shift(data.view(np.uint16), 16, dtype=np.uint32).view(np.float32).reshape(shape)
    bits = bit_width(dtype)
    codes = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits
    elements: Array = _values(dtype)[codes][data]
    return elements.ravel()[: math.prod(shape)].reshape(shape)


def pack(array: Array, dtype: DType) -> Array:
    """The bytes of a tensor: the inverse of `unpack`."""
    flat = np.ascontiguousarray(array).ravel()
    if not dtype.is_carried:
        return flat.view(np.uint8)
    if dtype == DType.BFLOAT16:
        return (flat.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    bits, known = bit_width(dtype), _keys(_values(dtype))
    order = np.argsort(known).astype(np.uint8)
    codes = order[np.searchsorted(known[order], _keys(flat))]
    groups = np.pad(codes, (0, -len(codes) % (8 // bits))).reshape(-1, 8 // bits)
    packed: Array = np.bitwise_or.reduce(groups << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return packed


def _keys(values: Array) -> Array:
    """Integers that tell the two zeros apart, and make all NaNs one."""
    return np.where(np.isnan(values), -1, values.view(np.int32)) if values.dtype.kind == "f" else values


@functools.cache
def _values(dtype: DType) -> Array:
    """The value of each code of a type of up to 8 bits."""
    count = 2 ** bit_width(dtype)
    codes = np.arange(count)
    if dtype.is_integer:
        values = np.where(codes > dtype.limits[1], codes - count, codes)
    elif dtype == DType.FLOAT8E8M0:
        values = np.where(codes == 0xFF, np.nan, np.ldexp(1.0, codes - 127))
    else:
        mantissa_bits, bias, nans = _SMALL_FLOATS[dtype]
        exponent, mantissa = np.divmod(codes % (count // 2), 2**mantissa_bits)
        values = np.ldexp(mantissa / 2**mantissa_bits + (exponent > 0), np.maximum(exponent, 1) - bias)
        values[values > dtype.limits[1]] = np.inf
        values[count // 2 :] *= -1
        values[nans] = np.nan
    return values.astype(dtype.numpy)
