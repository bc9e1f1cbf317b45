"""Reads a model file and its tensors, leaving the weights where they lie."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from irc.formats import wire
from irc.formats.onnx import SCHEMA, dtype_of, unpack
from irc.formats.onnx.schema import EXTERNAL
from irc.formats.onnx.tensors import bit_width, byte_count
from irc.ir import Array, Builder, DType, ModelError, Value, ops
from irc.ir.packing import packed_constant, stays_packed
from irc.ir.types import MAX_RANK

Proto: TypeAlias = Any
"""A message of `irc.formats.onnx.SCHEMA`."""

# A sparse tensor is made dense, so a small file could otherwise claim any amount of memory.
MAX_SPARSE_BYTES = 2**31
_MAX_DEPTH = 100  # protobuf parses no deeper
# Protobuf copies a message below this size faster than Python could walk its fields to leave the data mapped.
_SMALL_BYTES = 2**12
_MAPPED = "irc.mapped"
_RAW_DATA = 9
# The fields through which each message can hold a tensor.
_PATHS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
_TYPED_FIELDS = {
    DType.FLOAT32: ("float_data", "f4"),
    DType.COMPLEX64: ("float_data", "f4"),
    DType.FLOAT64: ("double_data", "f8"),
    DType.COMPLEX128: ("double_data", "f8"),
    DType.INT64: ("int64_data", "i8"),
    DType.UINT32: ("uint64_data", "u4"),
    DType.UINT64: ("uint64_data", "u8"),
}


class ModelFile:
    """A parsed model whose large tensors, inside the file or beside it, are memory-mapped."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        # Download caches link both a model and its data into one store.
        self._roots = Path(os.path.realpath(path.parent)), Path(os.path.realpath(path)).parent
        self._mapped: dict[str, memoryview] = {}
        self._files: dict[Path, memoryview] = {}
        try:
            self.model: Proto = SCHEMA["ModelProto"].FromString(self._lighten(wire.map_file(path), "model", 0))
        except (DecodeError, EOFError, ValueError):
            raise ModelError(f"{path} is damaged, or is no ONNX model; fetch or export it again") from None
        if not self.model.HasField("graph"):
            raise ModelError(f"{path} holds no ONNX graph")

    def _lighten(self, message: memoryview, kind: str, depth: int) -> bytes:
        """The message with each large `raw_data` replaced by a reference, since protobuf would copy it."""
        if len(message) < _SMALL_BYTES or depth > _MAX_DEPTH:
            return bytes(message)
        return b"".join(self._light_fields(message, kind, depth))

    def _light_fields(self, message: memoryview, kind: str, depth: int) -> Iterator[bytes | memoryview]:
        for number, value, encoded in _encoded_fields(message):
            if isinstance(value, int):
                yield encoded
            elif kind == "tensor" and number == _RAW_DATA:
                key = str(len(self._mapped))
                self._mapped[key] = value
                yield SCHEMA["TensorProto"](external_data=[{"key": _MAPPED, "value": key}]).SerializeToString()
            elif number in _PATHS[kind] and len(value) >= _SMALL_BYTES:
                inner = self._lighten(value, _PATHS[kind][number], depth + 1)
                yield wire.field_header(number, len(inner)) + inner
            else:
                yield encoded

    def embed(self, tensor: Proto) -> None:
        """Make a tensor hold its own bytes, so that it can be copied to another file."""
        if tensor.external_data:
            tensor.raw_data = self._bytes(tensor, dtype_of(tensor.data_type)).tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")

    def constant(self, tensor: Proto) -> ops.Constant:
        """A TensorProto or SparseTensorProto as a constant."""
        if tensor.DESCRIPTOR.name == "SparseTensorProto":
            return self._densify(tensor)
        return ops.Constant(unpack(*self._contents(tensor)), dtype_of(tensor.data_type))

    def initializer(self, b: Builder, tensor: Proto) -> Value:
        """Like `constant`, but weights of a type that NumPy lacks stay packed."""
        if tensor.DESCRIPTOR.name == "TensorProto" and stays_packed(dtype_of(tensor.data_type), tensor.dims):
            return packed_constant(b, *self._contents(tensor))
        return b.emit(self.constant(tensor))

    def _contents(self, tensor: Proto) -> tuple[Array, DType, list[int]]:
        dtype = dtype_of(tensor.data_type)
        shape = _checked_shape(tensor.name, tensor.dims)
        data, needed = self._bytes(tensor, dtype), byte_count(dtype, shape)
        if len(data) != needed:
            raise ModelError(f"tensor {tensor.name!r} has {len(data)} bytes, but {dtype}{shape} takes {needed}")
        return data, dtype, shape

    def _bytes(self, tensor: Proto, dtype: DType) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location == EXTERNAL:
            return np.frombuffer(self._external(tensor.name, entries, byte_count(dtype, tensor.dims)), np.uint8)
        if raw := self._mapped.get(entries.get(_MAPPED, "")) or tensor.raw_data:
            return np.frombuffer(raw, np.uint8)
        field, stored = _TYPED_FIELDS.get(dtype, ("int32_data", f"u{max(bit_width(dtype) // 8, 1)}"))
        numbers = np.array(getattr(tensor, field), np.int32 if field == "int32_data" else f"{stored[0]}8")
        return numbers.astype(stored).view(np.uint8)

    def _external(self, name: str, entries: dict[str, str], size: int) -> memoryview:
        location = entries.get("location", "")
        try:
            path = (self._folder / location).resolve()
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        except (RuntimeError, TypeError, ValueError):
            raise ModelError(f"tensor {name!r} has a malformed reference to external data: {entries}") from None
        if path not in self._files:
            if not any(map(path.is_relative_to, self._roots)):
                remedy = "move the file there"
                raise ModelError(f"tensor {name!r} is in {location!r}, outside the model's folder; {remedy}")
            if not path.is_file():
                raise ModelError(f"tensor {name!r} is in {location!r}, which is missing; put it beside the model")
            self._files[path] = wire.map_file(path)
        if not 0 <= offset <= offset + length <= len(self._files[path]):
            raise ModelError(f"{location!r} is too short for tensor {name!r}; fetch or export it again")
        return self._files[path][offset : offset + length]

    def _densify(self, sparse: Proto) -> ops.Constant:
        name, values, indices = sparse.values.name, self.constant(sparse.values), self.constant(sparse.indices).value
        shape = _checked_shape(name, sparse.dims)
        if math.prod(shape) * values.value.itemsize > MAX_SPARSE_BYTES:
            raise ModelError(f"sparse tensor {name!r} of shape {shape} exceeds the limit of 2 GiB when dense")
        dense = np.zeros(shape, values.dtype.numpy)
        try:
            coordinates = np.unravel_index(indices, shape) if indices.ndim == 1 else tuple(indices.T)
            dense.reshape(-1)[np.ravel_multi_index(coordinates, shape)] = values.value
        except (TypeError, ValueError):
            raise ModelError(f"the indices of sparse tensor {name!r} do not fit its values and shape {shape}") from None
        return ops.Constant(dense, values.dtype)


def _checked_shape(name: str, sizes: Sequence[int]) -> list[int]:
    shape = list(sizes)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**56:
        raise ModelError(f"tensor {name!r} has the impossible shape {shape}")
    return shape


def _encoded_fields(message: memoryview) -> Iterator[tuple[int, int | memoryview, memoryview]]:
    """Each field's number and value, and its whole encoding."""
    start = 0
    for number, value in wire.fields(message):
        tag, end = wire.read_varint(message, start)
        if tag & 7 in (0, 2):  # a number, or a length
            _, end = wire.read_varint(message, end)
        end += 0 if isinstance(value, int) else len(value)
        yield number, value, message[start:end]
        start = end
