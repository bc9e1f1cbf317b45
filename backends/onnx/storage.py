"""Where the bytes of tensors go: into the model, or into a file beside it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from irc.formats import wire
from irc.formats.onnx import DTYPE_CODES, SCHEMA, pack
from irc.formats.onnx.schema import EXTERNAL
from irc.formats.onnx.tensors import byte_count
from irc.ir import Array, Type, ops

LARGEST_FILE = 2**31 - 1
"""Protobuf reads no more."""
# In bytes, as in onnx's own `save`. Smaller tensors stay in the graph, where shape inference can read them.
_SMALLEST_STREAMED = 1024
_ALIGNMENT = 4096  # so that a runtime can map a tensor
# Strided weights are copied out in pieces, which bounds the memory that writing takes.
_CHUNK_ELEMENTS = 2**20


class Storage:
    """Writes a model. Its weights go straight to the file, since protobuf would hold three copies of them."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._large: list[tuple[Any, ops.Constant]] = []

    def add_initializer(self, name: str, constant: ops.Constant, unpacked: Type | None = None) -> None:
        """Give the main graph a tensor of any size. With `unpacked`, the constant is the bits of one of that type."""
        if _size(constant) < _SMALLEST_STREAMED:
            embed(proto := self._graph.initializer.add(name=name), constant)
        else:
            self._large.append((proto := _describe(SCHEMA["TensorProto"](name=name), constant), constant))
        if unpacked:
            proto.dims[:], proto.data_type = unpacked.shape, DTYPE_CODES[unpacked.dtype]

    def finish(self, model: Any, path: Path) -> None:
        headers = [_initializer_header(proto, _size(constant)) for proto, constant in self._large]
        streamed = sum(map(len, headers)) + sum(_size(constant) for _, constant in self._large)
        framing = 8  # a bound on how much longer the graph's own length becomes
        if model.ByteSize() + streamed + framing > LARGEST_FILE:
            self._write_beside(path.with_name(f"{path.name}.data"))
            path.write_bytes(model.SerializeToString())
            return
        graph = model.graph.SerializeToString()
        model.ClearField("graph")
        with path.open("wb") as file:
            file.write(model.SerializeToString() + _header("ModelProto", "graph", len(graph) + streamed) + graph)
            for header, (_, constant) in zip(headers, self._large, strict=True):
                file.write(header)
                _write(file, constant)

    def _write_beside(self, path: Path) -> None:
        with path.open("wb") as file:
            for proto, constant in self._large:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                proto.data_location = EXTERNAL
                for key, value in (("location", path.name), ("offset", file.tell()), ("length", _size(constant))):
                    proto.external_data.add(key=key, value=str(value))
                self._graph.initializer.append(proto)
                _write(file, constant)


def embed(proto: Any, constant: ops.Constant) -> None:
    """Make a TensorProto hold a small constant."""
    _describe(proto, constant).raw_data = pack(constant.value, constant.dtype).tobytes()


def _describe(proto: Any, constant: ops.Constant) -> Any:
    proto.dims.extend(constant.value.shape)
    proto.data_type = DTYPE_CODES[constant.dtype]
    return proto


def _size(constant: ops.Constant) -> int:
    return byte_count(constant.dtype, constant.value.shape)


def _header(message: str, field: str, length: int) -> bytes:
    return wire.field_header(SCHEMA[message].DESCRIPTOR.fields_by_name[field].number, length)


def _initializer_header(proto: Any, size: int) -> bytes:
    """All of an initializer's encoding but its `size` bytes of data, which come last."""
    fields: bytes = proto.SerializeToString() + _header("TensorProto", "raw_data", size)
    return _header("GraphProto", "initializer", len(fields) + size) + fields


def _write(file: BinaryIO, constant: ops.Constant) -> None:
    # Up to four elements share a byte, and only the tensor's last byte may be padded.
    left_over = np.empty(0, constant.value.dtype)
    for block in _blocks(constant.value):
        elements = np.concatenate([left_over, block], axis=None) if left_over.size else block.ravel()
        whole, left_over = np.split(elements, [elements.size // 4 * 4])
        file.write(pack(whole, constant.dtype).data)
    file.write(pack(left_over, constant.dtype).data)


def _blocks(array: Array) -> Iterator[Array]:
    """The array in order, a few rows at a time, so that a mapped or transposed one is never copied whole."""
    rows = _CHUNK_ELEMENTS * len(array) // array.size
    for start in range(0, len(array), rows or 1):
        yield from [array[start : start + rows]] if rows else _blocks(array[start])
