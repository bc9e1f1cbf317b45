"""Writes FlatBuffers from plain slot tables, with no generated code."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import flatbuffers
import numpy as np

from irc.ir import Array, ModelError

ALIGNMENT = 16
"""Of every vector of at least this many bytes, so that runtimes can use mapped weights in place."""
MAX_BYTES = 2**31 - 1

_BOUND_PER_FIELD = 48
_BAND = 128
_SCALARS = {
    "bool": "Bool",
    "int8": "Int8",
    "uint8": "Uint8",
    "int32": "Int32",
    "uint32": "Uint32",
    "float32": "Float32",
}


@attrs.frozen
class TableType:
    """The fields of a table, each with its slot and kind. Calling it with field values gives a `Table`."""

    name: str
    fields: Mapping[str, tuple[int, str]]
    tag: int = 0
    """Its number in the union that holds it."""
    defaults: Mapping[str, int] = attrs.Factory(dict)
    """What the scalars that are not 0 by default are."""

    def __call__(self, **values: Any) -> Table:
        return Table(self, {name: value for name, value in values.items() if value is not None})


@attrs.frozen
class Table:
    type: TableType
    values: dict[str, Any]


def table_type(name: str, declaration: str, tag: int = 0) -> TableType:
    """Read fields in slot order, as in `dims:[int32] _ name:string`, where `_` skips a slot.

    A kind is a NumPy scalar name, `string`, `table`, a vector of these in brackets, `bytes` for an array of any dtype,
    or `union`, which takes two slots. A default other than 0 follows its kind, as in `version:int32=1`.
    """
    fields, defaults, slot = {}, {}, 0
    for item in declaration.split():
        field, _, kind = item.partition(":")
        kind, _, default = kind.partition("=")
        if default:
            defaults[field] = int(default)
        slot += kind == "union"
        if kind:
            fields[field] = slot, kind
        slot += 1
    return TableType(name, fields, tag, defaults)


def write(root: Table, path: Path, identifier: bytes | None = None) -> None:
    """Write every field that was given, even one that equals its default."""
    capacity = _size_bound(root) + _BOUND_PER_FIELD
    if capacity > MAX_BYTES:
        raise ModelError(f"the file would take {capacity / 2**30:.1f} GiB, and its format ends at 2; try --compress")
    builder = flatbuffers.Builder(capacity)
    builder.ForceDefaults(True)
    builder.Finish(_add_table(builder, root), identifier)
    path.write_bytes(memoryview(builder.Bytes)[builder.Head() :])


def _size_bound(value: Any) -> int:
    """At least the bytes that a value takes, so that the builder never has to copy itself to grow."""
    if isinstance(value, Table):
        return _BOUND_PER_FIELD + sum(_BOUND_PER_FIELD + _size_bound(item) for item in value.values.values())
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, list | tuple):
        return sum(8 + _size_bound(item) for item in value)
    return 4 * len(value) + 8 if isinstance(value, str) else 0


def _add_table(builder: Any, table: Table) -> int:
    fields = [(*table.type.fields[name], value) for name, value in table.values.items()]
    offsets = {slot: _add(builder, kind, value) for slot, kind, value in fields if kind not in _SCALARS}
    builder.StartObject(max((slot + 1 for slot, _, _ in fields), default=0))
    for slot, kind, value in fields:
        if kind in _SCALARS:
            getattr(builder, f"Prepend{_SCALARS[kind]}Slot")(slot, value, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        if kind == "union":
            builder.PrependUint8Slot(slot - 1, value.type.tag, 0)
    return int(builder.EndObject())


def _add(builder: Any, kind: str, value: Any) -> int:
    if kind in ("table", "union"):
        return _add_table(builder, value)
    if kind == "string":
        return int(builder.CreateString(value))
    if kind in ("[table]", "[string]"):
        offsets = [_add(builder, kind[1:-1], item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
    array = np.asarray(value, None if kind == "bytes" else kind[1:-1])
    alignment = ALIGNMENT if array.nbytes >= ALIGNMENT or kind == "bytes" else array.itemsize
    builder.StartVector(1, array.nbytes, alignment)
    # One copy, straight from a strided view, where the builder's own method makes two.
    builder.head -= array.nbytes
    _copy(array, np.ndarray(array.shape, array.dtype.newbyteorder("<"), builder.Bytes, builder.head))
    builder.vectorNumElems = array.nbytes if kind == "bytes" else array.size
    return int(builder.EndVector())


def _copy(source: Array, destination: Array) -> None:
    """A transposed view goes a band of columns at a time, which stays in the cache."""
    if source.ndim < 2 or source.strides[-1] <= source.itemsize:
        destination[...] = source
        return
    for start in range(0, source.shape[-1], _BAND):
        destination[..., start : start + _BAND] = source[..., start : start + _BAND]
