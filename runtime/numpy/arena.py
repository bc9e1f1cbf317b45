"""The memory of a run. A pass over fresh pages costs many times one over memory that is already mapped."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from irc.runtime.reference.common import Array

# The sets of input sizes whose views and tapes are kept. More would serve more lengths, but hold more memory.
CACHED_SIZES = 64
SMALL_ARRAY = 2**17
"""Copying this many elements costs less than recording a kernel."""
TRANSIENT = object()
# So that the small layers at the start of a model do not each make a scratch buffer grow.
MIN_SCRATCH_BYTES = 2**20


def aligned_bytes(count: int) -> Array:
    """Uninitialised bytes that start on a cache line."""
    raw = np.empty(count + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + count]


class Arena:
    """Serves one run at a time. Buffers whose lives do not overlap are views of the same slot."""

    def __init__(self, threads: int = 1, weights: Iterable[Any] = ()) -> None:
        self.threads = threads
        self.weights = frozenset(id(array) for array in weights if isinstance(array, np.ndarray))
        self.slots: dict[int, Array] = {}
        self.scratches: dict[Hashable, Array] = {}
        self.native: Any = None
        """The instance of the package's C library, if it has one."""
        self.journal: list[tuple[Array, Array]] = []
        """Each place in a state that this run has overwritten, with what it held."""
        self.cache_addresses: Mapping[int, int] = {}
        """During a run, where the arrays of the caches lie, by their `id`."""
        self.forget_sizes()

    def clear_journal(self) -> None:
        self.journal.clear()
        if self.native:
            self.native.clear_journal()

    def undo(self) -> None:
        """Put back what was overwritten since the journal was cleared."""
        for place, old in reversed(self.journal):
            place[...] = old
        if self.native:
            self.native.undo()

    def forget_sizes(self) -> None:
        self.views: dict[tuple[int, ...], SimpleNamespace] = {}
        self.arrays: dict[Hashable, Array] = {}
        """The views by slot, dtype and shape. Sets of sizes share them, so a decoder's steps share most tapes."""
        self.tapes: dict[Hashable, Any] = {}
        self.stable = {*self.weights, *(id(buffer.base) for buffer in self.scratches.values())}
        """The `id` of each array whose address holds from run to run."""

    def lay_out(self, key: tuple[int, ...], table: Mapping[str, tuple[int, str, tuple[int, ...]]]) -> SimpleNamespace:
        # A branch that these sizes rule out may ask for negative ones.
        buffers = [(name, slot, dtype, [max(n, 0) for n in sizes]) for name, (slot, dtype, sizes) in table.items()]
        for _, slot, dtype, sizes in buffers:
            needed = math.prod(sizes) * np.dtype(dtype).itemsize
            if slot not in self.slots or self.slots[slot].size < needed:
                self.slots[slot] = aligned_bytes(needed)
                self.views.clear()
        if not 0 < len(self.views) < CACHED_SIZES:
            self.forget_sizes()
        views = {
            name: self.arrays.setdefault((slot, dtype, *sizes), np.ndarray(sizes, dtype, self.slots[slot]))
            for name, slot, dtype, sizes in buffers
        }
        self.stable.update(id(array) for view in views.values() for array in (view, view.base))
        self.views[key] = SimpleNamespace(**views)
        return self.views[key]

    def scratch(self, key: Hashable, sizes: Sequence[int]) -> Array:
        """An uninitialised float32 array, which shares its memory with all others of its key."""
        needed = 4 * math.prod(sizes)
        if key not in self.scratches or self.scratches[key].size < needed:
            if key in self.scratches:
                self.stable.discard(id(self.scratches[key].base))
            # Tapes keep the buffers that they were made with, so growth must be rare. Untouched pages cost nothing.
            self.scratches[key] = aligned_bytes(max(2 * needed, MIN_SCRATCH_BYTES))
            self.stable.add(id(self.scratches[key].base))
        return np.ndarray(sizes, np.float32, self.scratches[key])

    def place(self, argument: Any) -> Hashable:
        """What identifies an argument from run to run, or `TRANSIENT` for an array outside the weights and buffers."""
        if id(argument) in self.stable:
            return id(argument)
        if not isinstance(argument, np.ndarray | np.generic):
            return argument
        if id(argument.base) in self.stable:
            return argument.__array_interface__["data"], argument.shape, argument.strides
        return TRANSIENT

    def stabilize(self, key: Hashable, argument: Any) -> Any:
        """The argument or, for a small float32 array that is transient, a copy at a stable address."""
        if self.place(argument) is not TRANSIENT or argument.size > SMALL_ARRAY or argument.dtype != np.float32:
            return argument
        copy = self.scratch(("stable", key), argument.shape)
        copy[...] = argument
        return copy


ARENA: contextvars.ContextVar[Arena] = contextvars.ContextVar("arena")


def current_arena() -> Arena:
    return ARENA.get(None) or Arena()
