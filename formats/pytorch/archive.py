"""The zip around an exported program. Its tensors are mapped, and nothing in it is unpickled."""

from __future__ import annotations

import contextlib
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from irc.formats import wire
from irc.formats.pytorch.program import Program, read_program, read_variable
from irc.ir import Array, DType, ModelError

# PyTorch compresses nothing. Zipped again, a graph shrinks about 50 times, and weights hardly at all.
MAX_EXPANSION = 200
_FREE_BYTES = 2**26  # what any archive may unpack to, since a small model of zeros shrinks further
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and the extra field
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, RuntimeError)


class Archive:
    """A program with its tensors. `label` is what messages call it."""

    def __init__(self, data: memoryview, file: Path | io.BytesIO, label: str) -> None:
        self._data, self.label = data, label
        self._contents: dict[str, memoryview] = {}
        with self._reading():
            with zipfile.ZipFile(file) as directory:
                self._members = {info.filename.partition("/")[2]: info for info in directory.infolist()}
            unpacked = sum(info.file_size for info in self._members.values())
            if unpacked > _FREE_BYTES + MAX_EXPANSION * len(data):
                raise ModelError(f"{label} unpacks to {unpacked} bytes, over {MAX_EXPANSION} times its size")
            if "byteorder" in self._members and bytes(self._member("byteorder")) != b"little":
                raise ModelError(f"{label} was saved on a big-endian machine; export it on a little-endian one")

    @classmethod
    def open(cls, path: Path) -> Archive:
        return cls(wire.map_file(path), path, str(path))

    @property
    def model_names(self) -> list[str]:
        paths = [path for path in self._members if path.startswith("models/") and path.endswith(".json")]
        return [path.removeprefix("models/").removesuffix(".json") for path in paths]

    def program(self, model: str) -> Program:
        with self._reading():
            return read_program(self._json(f"models/{model}.json"))

    def tensor_index(self, model: str) -> dict[str, tuple[str, Any]]:
        """By its name, each stored tensor's member and its entry in the index."""
        index = {}
        with self._reading():
            for kind in ("weights", "constants"):
                config = f"data/{kind}/{model}_{kind}_config.json"
                if config not in self._members and f"data/{kind}/{model}.pt" in self._members:
                    raise ModelError(f"{self.label} holds pickled weights; export it with PyTorch 2.9 or later")
                for name, entry in self._json(config)["config"].items():
                    index[name] = f"data/{kind}/{entry['path_name']}", entry
        return index

    def tensor(self, name: str, member: str, entry: Any) -> Array:
        """A view of the file. The bits of bfloat16 come as uint16."""
        with self._reading():
            if entry["use_pickle"]:
                advice = "export the model with plain tensors, not with a tensor subclass"
                raise ModelError(f"{self.label}: {name!r} is pickled, and irc unpickles nothing; {advice}")
            meta = read_variable(name, entry["tensor_meta"])
            if meta.dtype is None or (meta.dtype.is_carried and meta.dtype != DType.BFLOAT16):
                raise ModelError(f"{self.label}: irc cannot read the element type or layout of {name!r}")
            stored = np.dtype(np.uint16) if meta.dtype == DType.BFLOAT16 else meta.dtype.numpy
            sizes, strides, (offset,) = (_naturals(part) for part in (meta.sizes, meta.strides, [meta.offset]))
            if 0 in sizes:
                return np.zeros(sizes, stored)
            data = self._member(member)
            if not data:
                raise ModelError(f"{self.label} holds no values for {name!r}; it was exported with fake tensors")
            last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
            if (last + 1) * stored.itemsize > len(data):
                raise ValueError(f"{name!r} reaches past the end of its data")
            # Windows that overlap would take memory out of all proportion to the file, once they are copied.
            distinct = [size if stride else 1 for size, stride in zip(sizes, strides, strict=True)]
            if np.prod(distinct, dtype=float) * stored.itemsize > len(data) + _FREE_BYTES:
                raise ValueError(f"{name!r} has far more elements than its data")
            byte_strides = [stride * stored.itemsize for stride in strides]
            array: Array = np.ndarray(distinct, stored, data, offset * stored.itemsize, byte_strides)
            return np.broadcast_to(np.require(array, requirements="A"), sizes)

    def _json(self, path: str) -> Any:
        return json.loads(bytes(self._member(path)))

    def _member(self, path: str) -> memoryview:
        if path not in self._members:
            raise ValueError(f"it lacks {path!r}")
        if path not in self._contents:
            self._contents[path] = self._unpack(self._members[path])
        return self._contents[path]

    def _unpack(self, info: zipfile.ZipInfo) -> memoryview:
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ModelError(f"{self.label} is encrypted, or compressed in an unusual way; save it again")
        signature, *lengths = _LOCAL_HEADER.unpack_from(self._data, info.header_offset)
        start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        data = self._data[start : start + info.compress_size]
        if info.compress_type == zipfile.ZIP_DEFLATED:
            data = memoryview(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, info.file_size + 1))
        # PyTorch can be told to write no checksums, and then writes zeros.
        if signature != b"PK\3\4" or len(data) != info.file_size or info.CRC not in (0, zlib.crc32(data)):
            raise ValueError(f"{info.filename!r} does not match its size or checksum")
        return data

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*_ZIP_ERRORS, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ModelError(f"{self.label} is damaged ({cause:.200}); fetch or export it again") from error


def _naturals(sizes: Any) -> list[int]:
    if not all(isinstance(size, int) and size >= 0 for size in sizes):
        raise ValueError("a stored tensor has a size or stride that is no natural number")
    return list(sizes)
