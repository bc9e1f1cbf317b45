"""Where the bytes of tensors go: into the model, or into a file beside it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from irc.formats.onnx import DTYPE_CODES, pack
from irc.formats.onnx.schema import EXTERNAL
from irc.formats.onnx.tensors import byte_count
from irc.ir import Array, ops

LARGEST_FILE = 2**31 - 1
"""Protobuf reads no more."""
_SMALLEST_EXTERNAL = 1024
_ALIGNMENT = 4096  # so that a runtime can map a tensor
_CHUNK_ELEMENTS = 2**22


class Storage:
    """Fills in TensorProtos. Their bytes follow in `finish`, once the size of the whole is known."""

    def __init__(self) -> None:
        self._large: list[tuple[Any, ops.Constant]] = []

    def store(self, proto: Any, constant: ops.Constant) -> None:
        proto.dims.extend(constant.value.shape)
        proto.data_type = DTYPE_CODES[constant.dtype]
        if _size(constant) < _SMALLEST_EXTERNAL:
            proto.raw_data = pack(constant.value, constant.dtype).tobytes()
        else:
            self._large.append((proto, constant))

    def finish(self, model: Any, path: Path) -> None:
        framing = 64  # a bound on the tags and lengths that one tensor's bytes add
        if model.ByteSize() + sum(_size(constant) + framing for _, constant in self._large) <= LARGEST_FILE:
            for proto, constant in self._large:
                proto.raw_data = pack(constant.value, constant.dtype).tobytes()
        else:
            self._write_beside(path.with_name(f"{path.name}.data"))
        path.write_bytes(model.SerializeToString())

    def _write_beside(self, path: Path) -> None:
        with path.open("wb") as file:
            for proto, constant in self._large:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                proto.data_location = EXTERNAL
                for key, value in (("location", path.name), ("offset", file.tell()), ("length", _size(constant))):
                    proto.external_data.add(key=key, value=str(value))
                for chunk in _chunks(constant.value):
                    file.write(pack(chunk, constant.dtype).data)


def _size(constant: ops.Constant) -> int:
    return byte_count(constant.dtype, constant.value.shape)


def _chunks(array: Array) -> Iterator[Array]:
    """The elements in order, a few at a time, so that a mapped or transposed array is never copied whole."""
    elements = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _CHUNK_ELEMENTS):
        yield np.asarray(elements[start : start + _CHUNK_ELEMENTS])
