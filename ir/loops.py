"""What builders remember of nested loops."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any


class LoopMemory:
    """The state that each inner loop converged to, kept until the outermost loop is finished.

    A loop's body is built again whenever its state turns out too narrow. If the loops in it started from scratch each
    time, every level of nesting would double the work.
    """

    def __init__(self) -> None:
        self._notes: dict[Hashable, list[Any]] = {}
        self._depth = 0

    @contextlib.contextmanager
    def recall(self, *key: Hashable) -> Iterator[list[Any]]:
        """While a loop is built, the list that was filled when the loop with this key was last built."""
        self._depth += 1
        try:
            yield self._notes.setdefault(key, [])
        finally:
            self._depth -= 1
            if not self._depth:
                self._notes.clear()
