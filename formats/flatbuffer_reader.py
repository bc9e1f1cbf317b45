"""Reads FlatBuffers by the slot tables that write them. Every offset is checked, and vectors stay views of the file."""

from __future__ import annotations

import struct
from typing import Any

import attrs
import numpy as np

from irc.formats.flatbuffer import TableType

MAX_REREADING = 16
"""How many times its own size may be read of a file. Tables can be shared, so a small file could pose as a huge one."""

_SCALARS = {
    kind: struct.Struct(f"<{code}")
    for kind, code in {
        "bool": "?", "int8": "b", "uint8": "B", "uint16": "H", "int32": "i", "uint32": "I", "uint64": "Q",
        "float32": "f",
    }.items()
}  # fmt: skip
_OFFSET_BYTES = 4
_VTABLE_HEADER_BYTES = 4


class MalformedError(ValueError):
    """The bytes are not the FlatBuffer that was expected."""


@attrs.define
class _File:
    data: memoryview
    budget: int

    def scalar(self, kind: str, position: int) -> Any:
        layout = _SCALARS[kind]
        if not 0 <= position <= len(self.data) - layout.size:
            raise MalformedError("an offset points outside the file")
        return layout.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        return position + int(self.scalar("uint32", position))

    def vector(self, position: int, itemsize: int) -> memoryview:
        start, length = position + _OFFSET_BYTES, self.scalar("uint32", position) * itemsize
        if start + length > len(self.data):
            raise MalformedError("a vector runs past the end of the file")
        self.budget -= length
        if self.budget < 0:
            raise MalformedError(f"its tables are shared until they describe over {MAX_REREADING} times its size")
        return self.data[start : start + length]


class TableView:
    """One table of a file. Fields are read when asked for; an absent one is its default, or empty."""

    def __init__(self, file: _File, position: int | None, type_: TableType) -> None:
        self.type = type_
        self._file, self._position = file, position or 0
        self._vtable = self._vtable_size = 0
        if position is not None:
            self._vtable = position - file.scalar("int32", position)
            self._vtable_size = file.scalar("uint16", self._vtable)

    def __getitem__(self, name: str) -> Any:
        """A scalar, a string, or a vector of scalars as an array."""
        slot, kind = self.type.fields[name]
        position = self._find(slot)
        if kind in _SCALARS:
            if position is None:
                return np.dtype(kind).type(self.type.defaults.get(name, 0)).item()
            return self._file.scalar(kind, position)
        dtype = np.dtype(kind[1:-1] if kind.startswith("[") else "uint8").newbyteorder("<")
        data = b"" if position is None else self._file.vector(self._file.follow(position), dtype.itemsize)
        return str(data, "utf-8", "replace") if kind == "string" else np.frombuffer(data, dtype)

    def table(self, name: str, type_: TableType) -> TableView:
        """A table, or a member of a union. One that is absent, or another member, holds only defaults."""
        slot, kind = self.type.fields[name]
        position = self._find(slot) if kind != "union" or self.tag(name) == type_.tag else None
        return TableView(self._file, position and self._file.follow(position), type_)

    def tag(self, name: str) -> int:
        """Which member a union holds; 0 for none."""
        position = self._find(self.type.fields[name][0] - 1)
        return 0 if position is None else int(self._file.scalar("uint8", position))

    def tables(self, name: str, type_: TableType) -> list[TableView]:
        file, position = self._file, self._find(self.type.fields[name][0])
        if position is None:
            return []
        vector = file.follow(position)
        first, length = vector + _OFFSET_BYTES, len(file.vector(vector, _OFFSET_BYTES))
        return [TableView(file, file.follow(item), type_) for item in range(first, first + length, _OFFSET_BYTES)]

    def _find(self, slot: int) -> int | None:
        entry = _VTABLE_HEADER_BYTES + 2 * slot
        offset = self._file.scalar("uint16", self._vtable + entry) if entry < self._vtable_size else 0
        return self._position + offset if offset else None


def read_root(data: memoryview, type_: TableType) -> TableView:
    file = _File(data, MAX_REREADING * len(data))
    return TableView(file, file.follow(0), type_)
