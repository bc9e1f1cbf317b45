"""IR on disk: a text file, and its large constants in a file beside it."""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from irc.ir.errors import ParseError
from irc.ir.graph import Module
from irc.ir.text.parser import parse
from irc.ir.text.printer import quote, to_text
from irc.ir.types import Array

# A cache line, so that mapped weights are aligned for any vector load.
_ALIGNMENT = 64


def write(module: Module, path: str | os.PathLike[str]) -> None:
    """Write the text to `path` and, if there are large constants, those to `path` plus `.weights`."""
    path, arrays, size = Path(path), [], 0
    offsets: dict[tuple[int, int], int] = {}

    def refer(array: Array) -> str:
        nonlocal size
        # A source op and its lowering may see the same bytes in two shapes.
        if array.flags.c_contiguous and offsets.setdefault(place := (array.ctypes.data, array.nbytes), size) != size:
            return f"@{offsets[place]}"
        offset, size = size, size + array.nbytes + -array.nbytes % _ALIGNMENT
        arrays.append(array)
        return f"@{offset}"

    version, rest = to_text(module, refer).split("\n", 1)
    if arrays:
        weights = path.with_name(f"{path.name}.weights")
        rest = f"weights {quote(weights.name)} crc32 {_write_weights(arrays, weights)}\n{rest}"
    path.write_text(f"{version}\n{rest}", "utf-8", newline="\n")


def _write_weights(arrays: Iterable[Array], path: Path) -> int:
    """Returns the CRC-32. An old file is replaced rather than overwritten, since the arrays may be maps of it."""
    checksum = 0
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            for array in arrays:
                for chunk in (np.ascontiguousarray(array).data, bytes(-array.nbytes % _ALIGNMENT)):
                    file.write(chunk)
                    checksum = zlib.crc32(chunk, checksum)
        draft.replace(path)
    return checksum


def read(path: str | os.PathLike[str], *, on_weights: Callable[[Path], None] | None = None) -> Module:
    """Open what `write` wrote. The weights are memory-mapped, and `on_weights` is told their file."""
    path = Path(path)

    def open_weights(name: str, checksum: int) -> Array:
        weights = path.parent / name
        if Path(name).name != name or not os.path.isfile(weights):
            raise ParseError(f"its weights file {name!r} must lie beside it")
        if on_weights:
            on_weights(weights)
        data = np.asarray(np.memmap(weights, np.uint8, "r")) if weights.stat().st_size else np.zeros(0, np.uint8)
        if zlib.crc32(data.data) != checksum:
            raise ParseError(f"{name!r} is damaged, or belongs to another module: its checksum differs")
        return data

    try:
        return parse(path.read_text("utf-8-sig"), open_weights)
    except (ParseError, UnicodeDecodeError) as error:
        raise ParseError(f"{path}: {error}") from None
