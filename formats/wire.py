"""Walks protobuf's wire format without a schema, and without copying."""

from __future__ import annotations

import contextlib
import contextvars
import mmap
from collections.abc import Iterator
from pathlib import Path

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_files_read: contextvars.ContextVar[list[Path]] = contextvars.ContextVar("files_read")


@contextlib.contextmanager
def files_read() -> Iterator[list[Path]]:
    """The files that are mapped within the block. They include those that a model only refers to."""
    outer, files = _files_read.get(None), list[Path]()
    token = _files_read.set(files)
    try:
        yield files
    finally:
        _files_read.reset(token)
        if outer is not None:
            outer += files


def note_read(path: Path) -> None:
    """Count a file among `files_read`."""
    _files_read.get([]).append(path)


def map_file(path: Path) -> memoryview:
    """The file's bytes, read only as they are touched."""
    note_read(path)
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b"")


def read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("a number is cut short")


def fields(data: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Each field's number with its integer or its bytes.

    Raises ValueError where the message is malformed, and EOFError where it is cut short.
    """
    position = 0
    while position < len(data):
        tag, position = read_varint(data, position)
        number, kind = tag >> 3, tag & 7
        if number == 0 or kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
            raise ValueError("not a protobuf field")
        if kind == _VARINT:
            value, position = read_varint(data, position)
            yield number, value
            continue
        length, position = read_varint(data, position) if kind == _BYTES else (8 if kind == _FIXED64 else 4, position)
        if position + length > len(data):
            raise EOFError("a field is cut short")
        yield number, data[position : position + length]
        position += length


def encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field_header(number: int, length: int) -> bytes:
    """What goes before a field of `length` bytes."""
    return encode_varint(number << 3 | _BYTES) + encode_varint(length)
