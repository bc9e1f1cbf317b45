"""A list of arrays on disk, so that memory does not grow with the samples."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from irc.ir import Error


class Spool:
    """Items in an unnamed temporary file, which only this object can reach. It can be read many times, also at once."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (lives as long as the spool)
        self._ends = [0]
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, item: Any) -> None:
        # Kernels return transposed views, and are fastest when they get the same order in memory back.
        order = np.argsort(item.strides, kind="stable")[::-1] if isinstance(item, np.ndarray) else None
        stored = item if order is None else item.transpose(order)
        try:
            self._file.seek(self._ends[-1])
            pickle.dump((stored, order), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            place = tempfile.gettempdir()
            raise Error(f"calibration cannot write in {place}: {error.strerror}; set TMPDIR to another") from error
        self._ends.append(self._file.tell())

    def __iter__(self) -> Iterator[Any]:
        for start in self._ends[:-1]:
            self._file.seek(start)
            stored, order = pickle.load(self._file)
            yield stored if order is None else stored.transpose(np.argsort(order))
