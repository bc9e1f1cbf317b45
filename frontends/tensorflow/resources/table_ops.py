"""Lookup tables with integer keys. Their entries are constants, so a graph may fill a table but not edit it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.tables import look_up
from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.importing.importer import GRAPH_OPS, Importer
from irc.frontends.tensorflow.importing.items import Asset, BlockedError, Entries, Item, Missing, Table
from irc.frontends.tensorflow.resources.variable_ops import variable_of
from irc.ir import Array, DType, Value


def _both_versions(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}{version}" for name in names for version in ("", "V2"))


TABLES = _both_versions("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
IMPORTS = _both_versions("LookupTableImport", "InitializeTable")
FILE_IMPORTS = _both_versions("InitializeTableFromTextFile")

# What `key_index` and `value_index` may name besides a column.
_LINE_NUMBER, _WHOLE_LINE = -1, -2


def table_of(node: GraphNode) -> Table:
    return Table(variable_of(node).name, node)


@GRAPH_OPS.register(*TABLES)
def table(importer: Importer, node: GraphNode, *reserved_keys: Item) -> Table:
    if not node.dtype("key_dtype").is_integer or any(importer.tensor(key).rank for key in reserved_keys):
        raise Unsupported("with keys other than single integers")
    node.dtype("value_dtype")  # refuses strings
    return table_of(node)


def _table(handle: Item) -> Table:
    if isinstance(handle, Missing):
        raise BlockedError(handle)
    if not isinstance(handle, Table):
        raise Unsupported("on a handle that is no lookup table")
    return handle


def _entries(importer: Importer, handle: Item) -> Entries:
    entries = importer.read(_table(handle))
    if isinstance(entries, Missing):
        raise BlockedError(entries)
    assert isinstance(entries, Entries)  # nothing else is ever stored for a table
    return entries


@GRAPH_OPS.register(*_both_versions("LookupTableFind"))
def find(importer: Importer, node: GraphNode, handle: Item, keys: Item, default: Item) -> Value:
    entries = _entries(importer, handle)
    return look_up(importer.b, entries.keys, entries.values, importer.tensor(keys), importer.tensor(default))


@GRAPH_OPS.register(*_both_versions("LookupTableSize"))
def size(importer: Importer, node: GraphNode, handle: Item) -> Value:
    if _table(handle).node.op.startswith("MutableDense"):
        raise Unsupported("on a dense hash table")  # whose entries include its empty buckets
    return importer.b.const(len(_entries(importer, handle).keys), DType.INT64)


def entries_of(target: Table, keys: Array, values: Array) -> Entries:
    """The entries with each key once. The last of equal keys counts."""
    rows = values.reshape(keys.size, *(target.node.shape("value_shape") or ()))
    distinct, last = np.unique(keys.ravel()[::-1], return_index=True)
    return Entries(distinct, rows[::-1][last])


def _fill(importer: Importer, node: GraphNode, target: Table, keys: Array, values: Array) -> Sequence[Item]:
    entries, earlier = entries_of(target, keys, values), importer.state.assigned.get(target)
    if not target.is_mutable and isinstance(earlier, Entries):
        if not np.array_equal(earlier.keys, entries.keys) or earlier.values.tobytes() != entries.values.tobytes():
            raise node.error(f"the table {target.name!r} is initialised twice, with different entries")
    else:
        importer.state.assigned[target] = entries
    return ()


@GRAPH_OPS.register(*IMPORTS)
def import_entries(importer: Importer, node: GraphNode, handle: Item, keys: Item, values: Item) -> Sequence[Item]:
    arrays = (static_array(importer.tensor(item), "a table's entries") for item in (keys, values))
    return _fill(importer, node, _table(handle), *arrays)


@GRAPH_OPS.register(*FILE_IMPORTS)
def import_text_file(importer: Importer, node: GraphNode, handle: Item, file: Item) -> Sequence[Item]:
    """Only a SavedModel's own assets are read, so that a model cannot make irc copy other files into its result."""
    target, asset = _table(handle), importer.read(file)
    if not isinstance(asset, Asset):
        raise Unsupported("from a file that is no asset of a SavedModel")
    if not asset.path.is_file():
        raise node.error(f"{asset.path} is missing; it holds a lookup table")
    lines, count = asset.path.read_text("utf-8-sig").splitlines(), node.integer("vocab_size", -1)
    if count > len(lines):
        raise node.error(f"{asset.path} has {len(lines)} lines, where the table needs {count}")
    lines = lines if count < 0 else lines[:count]
    keys, values = (
        _column(node, lines, node.integer(f"{side}_index"), target.node.dtype(f"{side}_dtype"))
        for side in ("key", "value")
    )
    return _fill(importer, node, target, keys, values)


def _column(node: GraphNode, lines: Sequence[str], index: int, dtype: DType) -> Array:
    offset, delimiter = node.integer("offset", 0), node.text("delimiter", "\t")
    if index == _LINE_NUMBER:
        return np.arange(offset, offset + len(lines), dtype=dtype.numpy)
    texts = lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
    numbers = np.array(texts, str).astype(dtype.numpy)
    # TensorFlow shifts the numbers that it parses only if they are int32.
    return numbers + offset if dtype == DType.INT32 else numbers
