"""A model that keeps state between runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from irc.runtime.numpy.arena import ARENA, current_arena
from irc.runtime.numpy.executor import Executor
from irc.runtime.reference.common import Array
from irc.runtime.reference.signature import check_tensor

# A cache grows by half, so that moving it costs little per entry, and by this many more, so that a short one rests.
SPARE_ENTRIES = 64


def entry_range(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def extend_cache(storage: Array, extent: Array, update: Array, starts: Array | None = None, *, axis: int) -> Array:
    """See `ExtendCache`. What it overwrites goes into the arena's journal."""
    length, growth, _ = extent.shape
    valid, count = storage[entry_range(axis, 0, length + growth)], update.shape[axis]
    if update.shape != (*valid.shape[:axis], growth if starts is None else count, *valid.shape[axis + 1 :]):
        raise ValueError(f"entries of shape {list(update.shape)} do not fit a cache of shape {list(valid.shape)}")
    if starts is None:
        valid[entry_range(axis, length, length + growth)] = update
        return valid
    if starts.ndim and len(starts) != len(valid):
        raise ValueError(f"a cache of {len(valid)} rows needs as many starts, not {len(starts)}")
    valid[entry_range(axis, length, length + growth)] = 0
    for row, start in enumerate(starts.reshape(-1).tolist()):
        if not 0 <= start <= length + growth - count:
            raise IndexError(f"{count} entries from {start} on do not fit a cache of {length + growth}")
        rows = slice(row, row + 1) if starts.ndim else slice(None)
        place = valid[rows][entry_range(axis, start, start + count)]
        if start < length:
            current_arena().journal.append((place, place.copy()))
        place[...] = update[rows]
    return valid


class CacheLayout(NamedTuple):
    """States that grow alike, and the names of the sizes that describe them."""

    names: Sequence[str]
    axis: int
    length: str | int
    capacity: str
    growth: str
    count_growth: Callable[[Mapping[str, int]], int]


class HeldCache(NamedTuple):
    arrays: list[Array]
    """With room to spare along the axis."""
    length: int
    sizes: Mapping[str, int]
    addresses: dict[int, int]
    """By the `id` of each array; empty until a run needs them."""


class HeldState(NamedTuple):
    """One assignment replaces all of it, so a run changes the state wholly or not at all."""

    replaced: Mapping[str, Array]
    caches: Sequence[HeldCache]


class StatefulExecutor(Executor):
    """Runs the model, and keeps its state from one run to the next. Calls from several threads take turns."""

    state: ClassVar[Mapping[str, tuple[str, Any]]]
    """The dtype and shape of each state, as `inputs` gives them."""
    _next: ClassVar[Mapping[str, str]]
    """For each state, the source model's output with its new value."""
    _first_shapes: ClassVar[Mapping[str, tuple[int | str, ...]]]
    _steady_axes: ClassVar[Mapping[str, tuple[int, ...]]]
    """For each state that is not a cache."""
    _first_values: ClassVar[Mapping[str, Array]] = {}
    _caches: ClassVar[Sequence[CacheLayout]] = ()

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads)
        self._context, self._lock = self._new_context(), threading.Lock()
        self._held: HeldState | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self.save_state()

    def __setstate__(self, saved: Mapping[str, Any]) -> None:
        self.load_state(saved)

    def reset(self) -> None:
        """Start afresh: the next run begins with empty caches, and the other states at their defaults or zero."""
        with self._lock:
            self._held = None

    def save_state(self) -> dict[str, Array]:
        """A copy of each state by name. It is empty before the first run."""
        with self._lock:
            if self._held is None:
                return {}
            saved = {name: array.copy() for name, array in self._held.replaced.items()}
            for layout, cache in zip(self._caches, self._held.caches, strict=True):
                copies = (array[entry_range(layout.axis, 0, cache.length)].copy() for array in cache.arrays)
                saved.update(zip(layout.names, copies, strict=True))
            return saved

    def load_state(self, saved: Mapping[str, Any]) -> None:
        """Go on from what `save_state` gave, in this model or another of the package."""
        if len(saved) and (odd := sorted(set(saved) ^ self.state.keys())):
            raise ValueError(f"the saved state {'lacks' if odd[0] in self.state else 'has the unknown'} {odd[0]!r}")
        held = self._hold(saved) if len(saved) else None
        with self._lock:
            self._held = held

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name. If the call fails or is interrupted, the state stays as it was."""
        arrays, sizes = self._accept(inputs)
        with self._lock:
            before, arena = self._held, self._context[ARENA]
            arena.clear_journal()
            try:
                outputs, self._held = self._step(arrays, sizes, before or self._first_state(sizes))
                return outputs
            except BaseException:
                self._held = before
                arena.undo()
                raise

    def _first_state(self, sizes: Mapping[str, int]) -> HeldState:
        zeros = {
            name: np.zeros([sizes[size] if isinstance(size, str) else size for size in shape], self.state[name][0])
            for name, shape in self._first_shapes.items()
        }
        return self._hold(zeros | dict(self._first_values))

    def _hold(self, values: Mapping[str, Any]) -> HeldState:
        sizes: dict[str, int] = {}
        arrays = {name: np.array(self._checked(name, values[name], sizes), order="C") for name in self.state}
        caches = []
        for layout in self._caches:
            members = [arrays.pop(name) for name in layout.names]
            shapes = (self.state[name][1] for name in layout.names)
            named = {size: sizes[size] for shape in shapes for size in shape if size in sizes and size != layout.length}
            caches.append(HeldCache(members, members[0].shape[layout.axis], named, {}))
        return HeldState(arrays, caches)

    def _checked(self, name: str, value: Any, sizes: dict[str, int]) -> Array:
        dtype, shape = self.state[name]
        return check_tensor(name, value, np.dtype(dtype), shape, sizes, "state")

    def _step(self, arrays: list[Any], sizes: dict[str, int], held: HeldState) -> tuple[dict[str, Any], HeldState]:
        try:
            arrays += [self._checked(name, array, sizes) for name, array in held.replaced.items()]
            for layout, cache in zip(self._caches, held.caches, strict=True):
                for name, size in (*cache.sizes.items(), (layout.length, cache.length)):
                    if isinstance(name, str) and sizes.setdefault(name, size) != size:
                        raise ValueError(f"{name} is {sizes[name]}, but {size} in the state {layout.names[0]!r}")
        except ValueError as error:
            raise ValueError(f"{error}; call reset() to start with other sizes") from None
        caches, extents, addresses = [], [], dict[int, int]()
        for layout, cache in zip(self._caches, held.caches, strict=True):
            sizes[layout.growth] = growth = layout.count_growth(sizes)
            extents.append(np.empty((cache.length, growth, 0), np.uint8))
            caches.append(with_room(cache, layout.axis, growth))
            sizes[layout.capacity] = caches[-1].arrays[0].shape[layout.axis]
            arrays += caches[-1].arrays
            addresses |= caches[-1].addresses
        self._context[ARENA].cache_addresses = addresses
        outputs = self._execute(self._context, arrays + extents, sizes)
        replaced = {name: outputs.pop(self._next[name]) for name in held.replaced}
        for name, new in replaced.items():
            old = held.replaced[name]
            if any(new.shape[axis] != old.shape[axis] for axis in self._steady_axes[name]):
                raise ValueError(
                    f"the state {name!r} would change from shape {list(old.shape)} to {list(new.shape)}; "
                    "call reset() to start with other sizes, or compile with its --input-shape"
                )
        return outputs, HeldState(replaced, caches)


def with_room(cache: HeldCache, axis: int, growth: int) -> HeldCache:
    """The cache with room for more entries, which count as its own. The old entries stay valid in both."""
    length, arrays = cache.length + growth, cache.arrays
    room = arrays[0].shape[axis]
    # They move one by one, so that only one is ever held twice. An interruption may have left the last behind.
    if length > room or arrays[-1].shape[axis] != room:
        capacity, kept = length + length // 2 + SPARE_ENTRIES, entry_range(axis, 0, cache.length)
        cache.addresses.clear()
        for index, old in enumerate(arrays):
            new = np.empty((*old.shape[:axis], capacity, *old.shape[axis + 1 :]), old.dtype)
            new[kept] = old[kept]
            arrays[index] = new
    if not cache.addresses:
        cache.addresses.update({id(array): array.ctypes.data for array in arrays})
    return cache._replace(length=length)
