"""Element types, shapes, tensors and attributes, between TensorFlow's messages and Python values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from irc.formats.tensorflow.schema import REFERENCE_OFFSET, TYPE_NAMES, AttrValue, TensorProto, TensorShapeProto
from irc.ir import Array, DType, ModelError
from irc.ir.constant import compact
from irc.ir.types import MAX_RANK

MAX_EXPANDED_ELEMENTS = 2**28
"""The most elements that irc allocates for a tensor that the file does not spell out. Splats take no memory."""

_STORAGE = {
    DType.FLOAT32: ("FLOAT", "float_val"),
    DType.FLOAT64: ("DOUBLE", "double_val"),
    DType.FLOAT16: ("HALF", "half_val"),
    DType.BFLOAT16: ("BFLOAT16", "half_val"),
    DType.COMPLEX64: ("COMPLEX64", "scomplex_val"),
    DType.COMPLEX128: ("COMPLEX128", "dcomplex_val"),
    DType.BOOL: ("BOOL", "bool_val"),
    DType.INT8: ("INT8", "int_val"),
    DType.INT16: ("INT16", "int_val"),
    DType.INT32: ("INT32", "int_val"),
    DType.INT64: ("INT64", "int64_val"),
    DType.UINT8: ("UINT8", "int_val"),
    DType.UINT16: ("UINT16", "int_val"),
    DType.UINT32: ("UINT32", "uint32_val"),
    DType.UINT64: ("UINT64", "uint64_val"),
}
DTYPE_CODES = {dtype: TYPE_NAMES.index(name) for dtype, (name, _) in _STORAGE.items()}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()} | {
    TYPE_NAMES.index(name): DType(name[1:].lower()) for name in ("QINT8", "QUINT8", "QINT16", "QUINT16", "QINT32")
}


class ForeignValueError(ModelError):
    """A value is valid in TensorFlow, but the IR has nothing like it."""


def decode_dtype(code: int) -> DType:
    """Quantised types become their integers, and references the type referred to."""
    base = code - REFERENCE_OFFSET if code > REFERENCE_OFFSET else code
    if base not in _DTYPES:
        raise ForeignValueError(f"tensors of type {TYPE_NAMES[base].lower() if 0 <= base < len(TYPE_NAMES) else code}")
    return _DTYPES[base]


def decode_shape(shape: Any) -> tuple[int | None, ...] | None:
    """The sizes, with None for each unknown one; None if the rank is unknown."""
    if len(shape.dim) > MAX_RANK:
        raise ModelError(f"a tensor may have at most {MAX_RANK} axes")
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def encode_shape(sizes: Iterable[object] | None) -> Any:
    """A TensorShapeProto. A size that is no int is unknown."""
    if sizes is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[{"size": size if isinstance(size, int) else -1} for size in sizes])


def stored_shape(shape: Any) -> tuple[int, ...]:
    """The shape of a tensor with data, which must be fully known."""
    sizes = tuple(size for size in decode_shape(shape) or () if size is not None)
    if len(sizes) < len(shape.dim) or math.prod(filter(None, sizes)) >= 2**58:
        raise ModelError(f"a tensor cannot have the shape {[dim.size for dim in shape.dim]}")
    return sizes


def decode_tensor(tensor: Any, contents: Sequence[memoryview] = ()) -> Array:
    """The array of a TensorProto, sharing its bytes where it can. `contents` comes from `read_message`."""
    dtype, shape = decode_dtype(tensor.dtype), stored_shape(tensor.tensor_shape)
    if tensor.mapped_content > len(contents):
        raise ModelError("the tensor's data is missing")
    if content := contents[tensor.mapped_content - 1] if tensor.mapped_content else tensor.tensor_content:
        return decode_bytes(content, dtype, shape)
    values, count = _listed_values(tensor, dtype), math.prod(shape)
    if values.size == count:
        return values.reshape(shape)
    if values.size > max(count, 1):
        raise ModelError(f"the tensor lists {values.size} values, but its shape {list(shape)} holds {count}")
    # Values that are left out repeat the last one, or are zero.
    if values.size <= 1:
        return np.broadcast_to(values.reshape(()) if values.size else np.zeros((), dtype.numpy), shape)
    if count > MAX_EXPANDED_ELEMENTS:
        raise ModelError(f"a tensor that lists only its first values may have at most {MAX_EXPANDED_ELEMENTS} elements")
    return np.pad(values, (0, count - values.size), "edge").reshape(shape)


def decode_bytes(content: bytes | memoryview, dtype: DType, shape: tuple[int, ...]) -> Array:
    """An array over little-endian bytes."""
    stored = np.dtype(np.uint16) if dtype is DType.BFLOAT16 else dtype.numpy
    if len(content) != (needed := math.prod(shape) * stored.itemsize):
        raise ModelError(f"the tensor has {len(content)} bytes of data, but {dtype}{list(shape)} takes {needed}")
    array = np.frombuffer(content, stored).reshape(shape)
    return np.asarray(array.astype(np.uint32) << 16, np.uint32).view(np.float32) if dtype is DType.BFLOAT16 else array


def _listed_values(tensor: Any, dtype: DType) -> Array:
    field = _STORAGE[dtype][1]
    listed = getattr(tensor, field)
    if field == "half_val":
        return decode_bytes(np.array(listed, np.int32).astype(np.uint16).tobytes(), dtype, (len(listed),))
    if field == "int_val":
        return np.array(listed, np.int32).astype(dtype.numpy, copy=False)
    if dtype.numpy.kind == "c":
        return decode_bytes(np.array(listed, np.finfo(dtype.numpy).dtype).tobytes(), dtype, (len(listed) // 2,))
    return np.array(listed, dtype.numpy)


def encode_tensor(array: Array, dtype: DType | None = None) -> Any:
    """A TensorProto. A broadcast of one value is stored as that value."""
    dtype = dtype or DType.of(array.dtype)
    tensor = TensorProto(dtype=DTYPE_CODES[dtype], tensor_shape=encode_shape(array.shape))
    is_splat = array.size > 1 and compact(array).size == 1
    stored = compact(array).flatten() if is_splat else array
    if dtype is DType.BFLOAT16:
        stored = (stored.view(np.uint32) >> 16).astype(np.uint16)
    if not is_splat:
        tensor.tensor_content = stored.tobytes()
        return tensor
    field = _STORAGE[dtype][1]
    if field == "half_val":
        stored = stored.view(np.uint16)
    getattr(tensor, field).extend((stored.view(stored.real.dtype) if dtype.numpy.kind == "c" else stored).tolist())
    return tensor


def decode_attribute(attribute: Any, contents: Sequence[memoryview] = ()) -> Any:
    """An int, float, bool, str, `DType`, shape or array, or a list of these. A function is given by its name."""

    def decode(kind: str, value: Any) -> Any:
        match kind:
            case "s":
                return value.decode(errors="replace")
            case "type":
                return decode_dtype(value)
            case "shape":
                return decode_shape(value)
            case "tensor":
                return decode_tensor(value, contents)
            case "func":
                return value.name
            case "placeholder":
                raise ForeignValueError("attributes that the calling node supplies")
        return value

    kind = attribute.WhichOneof("value") or "list"
    if kind == "list":
        return [decode(field.name, value) for field, values in attribute.list.ListFields() for value in values]
    return decode(kind, getattr(attribute, kind))


def encode_attribute(value: Any) -> Any:
    """An AttrValue from a bool, int, float, str, `DType`, array or message, or a list or tuple of one of these.

    The messages are those of `encode_shape` and `encode_tensor`, and NameAttrList for a function.
    """
    if not isinstance(value, list | tuple):
        return AttrValue(**dict([_encode(value)]))
    encoded = [_encode(item) for item in value]
    return AttrValue(list={encoded[0][0]: [item for _, item in encoded]} if encoded else {})


def _encode(value: Any) -> tuple[str, Any]:
    match value:
        case DType():
            return "type", DTYPE_CODES[value]
        case str():
            return "s", value.encode()
        case bool():
            return "b", value
        case int():
            return "i", value
        case float():
            return "f", value
        case np.ndarray():
            return "tensor", encode_tensor(value)
    return {"TensorShapeProto": "shape", "TensorProto": "tensor", "NameAttrList": "func"}[value.DESCRIPTOR.name], value
