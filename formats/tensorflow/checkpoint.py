"""Reads tensors from checkpoints: bundles (an `.index` with `.data-*` shards) and the single files before them."""

from __future__ import annotations

import abc
import contextlib
import functools
import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from irc.formats.tensorflow.checksum import masked_crc
from irc.formats.tensorflow.schema import SCHEMA
from irc.formats.tensorflow.table import read_table
from irc.formats.tensorflow.values import decode_bytes, decode_dtype, decode_tensor, encode_shape, stored_shape
from irc.formats.wire import map_file
from irc.ir import Array, ModelError


class Checkpoint(abc.ABC):
    """The tensors saved under a prefix such as `model.ckpt-100`."""

    def __init__(self, prefix: Path, *, exists: bool = True) -> None:
        self.prefix, self.exists = prefix, exists
        self._tensors: dict[str, Array | None] = {}

    def get(self, key: str) -> Array | None:
        """A tensor, memory-mapped where the format allows, or None if there is none of this name."""
        if key not in self._tensors:
            with self._reading():
                self._tensors[key] = self._get(key)
        return self._tensors[key]

    @abc.abstractmethod
    def _get(self, key: str) -> Array | None: ...

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (DecodeError, IndexError, ValueError) as error:
            raise ModelError(f"the checkpoint {self.prefix} is damaged: {error}") from None


def open_checkpoint(prefix: Path) -> Checkpoint:
    """With no such files the checkpoint is empty, since a graph may need nothing from it."""
    if Path(f"{prefix}.index").is_file():
        return _Bundle(prefix)
    files = [prefix] if prefix.is_file() else sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}-?????-of-?????"))
    return _SliceFiles(prefix, files)


class _Bundle(Checkpoint):
    def __init__(self, prefix: Path) -> None:
        super().__init__(prefix)
        with self._reading():
            self._entries = read_table(map_file(Path(f"{prefix}.index")))
            self._header = SCHEMA["BundleHeaderProto"].FromString(bytes(self._entries.get(b"", b"")))
        if self._header.endianness:
            raise ModelError(f"the checkpoint {prefix} is big-endian; save it again on a little-endian machine")
        self._shard = functools.cache(self._map_shard)

    def _map_shard(self, number: int) -> memoryview:
        path = Path(f"{self.prefix}.data-{number:05}-of-{self._header.num_shards:05}")
        if not path.is_file():
            raise ModelError(f"{path} is missing; it holds the model's variables")
        return map_file(path)

    def _get(self, key: str) -> Array | None:
        if key.encode() not in self._entries:
            return None
        entry = self._entry(key.encode())
        if not entry.slices:
            return self._array(key, entry)
        parts = [(where, self._array(key, self._entry(_slice_key(key, where)))) for where in entry.slices]
        return _assemble(stored_shape(entry.shape), parts)

    def _entry(self, key: bytes) -> Any:
        if key not in self._entries:
            raise ValueError("a part of a tensor is missing")
        return SCHEMA["BundleEntryProto"].FromString(bytes(self._entries[key]))

    def _array(self, key: str, entry: Any) -> Array:
        dtype, shard = decode_dtype(entry.dtype), self._shard(entry.shard_id)
        if not 0 <= entry.offset <= len(shard) - entry.size:
            raise ValueError("its data file is cut short")
        data = shard[entry.offset : entry.offset + entry.size]
        if masked_crc(data) != entry.crc32c:
            raise ValueError(f"{key!r} does not match its checksum; fetch or save it again")
        return decode_bytes(data, dtype, stored_shape(entry.shape))


class _SliceFiles(Checkpoint):
    def __init__(self, prefix: Path, files: Sequence[Path]) -> None:
        super().__init__(prefix, exists=bool(files))
        self._entries: dict[bytes, memoryview] = {}
        self._listings: dict[str, list[Any]] = {}
        with self._reading():
            for file in files:
                self._entries |= read_table(map_file(file))
                for listing in self._record(b"").meta.tensor:
                    self._listings.setdefault(listing.name, []).append(listing)

    def _record(self, key: bytes) -> Any:
        if key not in self._entries:
            raise ValueError("a part of a tensor is missing")
        return SCHEMA["SavedTensorSlices"].FromString(bytes(self._entries[key]))

    def _get(self, key: str) -> Array | None:
        if key not in self._listings:
            return None
        shape, parts = stored_shape(self._listings[key][0].shape), []
        for listing in self._listings[key]:
            for where in listing.slice:
                sizes = [len(range(size)[axis]) for size, axis in zip(shape, _subscript(where), strict=True)]
                tensor = self._record(_slice_key(key, where)).data.data
                tensor.dtype = listing.type
                tensor.tensor_shape.CopyFrom(encode_shape(sizes))
                parts.append((where, decode_tensor(tensor)))
        return _assemble(shape, parts)


def _subscript(where: Any) -> tuple[slice, ...]:
    return tuple(slice(e.start, e.start + e.length if e.HasField("length") else None) for e in where.extent)


def _assemble(shape: tuple[int, ...], parts: Sequence[tuple[Any, Array]]) -> Array:
    if not parts or sum(part.size for _, part in parts) != np.prod(shape):
        raise ValueError("a part of a tensor is missing")
    if len(parts) == 1:
        return parts[0][1]
    whole = np.zeros(shape, parts[0][1].dtype)
    for where, part in parts:
        whole[_subscript(where)] = part
    return whole


def _slice_key(name: str, where: Any) -> bytes:
    """The key of a part of a tensor: zero, the name, the rank and the extents, encoded so as to keep their order."""
    rank = bytes([1, len(where.extent)]) if where.extent else b"\0"
    numbers = (number for e in where.extent for number in (e.start, e.length if e.HasField("length") else -1))
    return b"\0" + name.encode() + b"\0\1" + rank + b"".join(map(_ordered_integer, numbers))


def _ordered_integer(number: int) -> bytes:
    """As many one bits as there are bytes, a zero, then the number. The only negative one is -1, for "all"."""
    if number < 0:
        return b"\x7f"
    length = number.bit_length() // 7 + 1
    return (((1 << length) - 1) << 7 * length | number).to_bytes(length, "big")
