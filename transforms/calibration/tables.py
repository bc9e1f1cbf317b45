"""Arrays with one sample per row, read from .npy and .npz files a row at a time."""

from __future__ import annotations

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

from irc.ir import Array, Error, OptionError

UNNAMED = "arr_0"
"""What `numpy.savez` calls an array without a name."""


@attrs.frozen
class Table:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: Callable[[], Iterator[Array]]
    """A new reading. A scalar has one row, itself."""


def array_table(array: Array) -> Table:
    return Table(array.shape, array.dtype, lambda: map(np.asarray, np.atleast_1d(array)))


def read_tables(path: Path) -> dict[str, Table]:
    """The arrays of a file, by name."""
    with _reading(path):
        with path.open("rb") as file:
            is_single = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        if is_single:
            return {UNNAMED: _table(path, None)}
        with zipfile.ZipFile(path) as archive:
            return {member.removesuffix(".npy"): _table(path, member) for member in archive.namelist()}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy parses a header as Python, and each kind of archive fails in its own way
        raise OptionError(f"{path} is no whole .npy or .npz file of numbers; write it with numpy.save") from error


@contextlib.contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    with _reading(path), path.open("rb") as file:
        if member is None:
            yield file
        else:
            with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
                yield stream


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0)(stream)


def _table(path: Path, member: str | None) -> Table:
    with _opened(path, member) as stream:
        shape, is_column_major, dtype = _header(stream)
        if dtype.hasobject:
            raise OptionError(f"{path} holds pickled objects, which irc does not load; save one array of numbers")
        if is_column_major:  # a row is spread over the whole file
            stream.seek(0)
            return array_table(np.lib.format.read_array(stream) if member else np.load(path, mmap_mode="r"))
    return Table(shape, dtype, functools.partial(_rows, path, member))


def _rows(path: Path, member: str | None) -> Iterator[Array]:
    # Read and not mapped, since the pages of a mapping count as the process's memory once touched.
    with _opened(path, member) as stream:
        shape, _, dtype = _header(stream)
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        for _ in range(shape[0] if shape else 1):
            yield np.frombuffer(stream.read(row_bytes), dtype).reshape(shape[1:])
