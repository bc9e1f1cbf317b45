"""Disjoint sets."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSets(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        """The one item that stands for all of its set."""
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)
            item = parent
        return item

    def join(self, items: Sequence[T]) -> None:
        for item in items[1:]:
            self._parents[self.find(item)] = self.find(items[0])

    def partition(self, items: Iterable[T]) -> list[list[T]]:
        sets: dict[T, list[T]] = {}
        for item in items:
            sets.setdefault(self.find(item), []).append(item)
        return list(sets.values())
