"""A list of arrays on disk, so that memory does not grow with the samples."""

from __future__ import annotations

import contextlib
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from irc.ir import Error


class Spool:
    """Items in a temporary file that only its owner can reach. They can be read many times, also at once.

    The file is open only for a moment, since an unrolled loop keeps more tensors alive than a process may open files.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        with _writing():
            descriptor, name = tempfile.mkstemp(prefix="irc-calibration-")
        os.close(descriptor)
        self._path, self._starts = Path(name), list[int]()
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._starts)

    def append(self, item: Any) -> None:
        # Kernels return transposed views, and are fastest when they get the same order in memory back.
        order = np.argsort(item.strides, kind="stable")[::-1] if isinstance(item, np.ndarray) else None
        stored = item if order is None else item.transpose(order)
        with _writing(), self._path.open("ab") as file:
            self._starts.append(file.tell())
            pickle.dump((stored, order), file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Any]:
        for start in self._starts:
            with self._path.open("rb") as file:
                file.seek(start)
                stored, order = pickle.load(file)
            yield stored if order is None else stored.transpose(np.argsort(order))


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"calibration cannot write a temporary file: {error.strerror}; set TMPDIR to a roomy folder"
        ) from error
