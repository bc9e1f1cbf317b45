"""Gives each temp a slot: memory that it shares with temps whose lives do not overlap its own."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import attrs

from irc.backends.program.scalars import Element
from irc.backends.program.scalars import walk as walk_scalar
from irc.backends.program.steps import (
    Alloc,
    Branch,
    Call,
    Loop,
    Map,
    Program,
    Step,
    buffers_read,
    buffers_written,
    views_written,
)
from irc.backends.program.views import Buffer, nominal
from irc.ir import dims

FOREVER = math.inf
# A slot that was freed longer ago than this has left the cache, and searching all would be quadratic.
_RECENT_SLOTS = 16
# A small buffer that sits in a far larger slot makes the next large buffer open another.
_MAX_WASTE = 64


@attrs.define
class Lifetimes:
    """By position in `order`, which lists the steps of all bodies as they are printed."""

    order: list[Step] = attrs.Factory(list)
    first: dict[Buffer, int] = attrs.Factory(dict)
    used_until: dict[Buffer, float] = attrs.Factory(dict)
    viewed_until: dict[Buffer, float] = attrs.Factory(dict)
    """How long the results that may be views of a buffer are used."""
    _loop_of: dict[Buffer, Loop | None] = attrs.Factory(dict)
    _spans: dict[Loop, range] = attrs.Factory(dict)

    @classmethod
    def of(cls, program: Program) -> Lifetimes:
        life = cls()
        contexts: list[tuple[Loop, ...]] = []
        life._flatten(program.steps, (), contexts)
        life.first.update(dict.fromkeys(program.inputs, -1))
        for position, (step, loops) in enumerate(zip(life.order, contexts, strict=True)):
            for buffer in (*buffers_read(step), *buffers_written(step)):
                life._use(buffer, position, loops)
        life.used_until.update((view.buffer, FOREVER) for view in program.outputs)
        life._follow_views()
        return life

    def end(self, buffer: Buffer) -> float:
        return max(self.used_until.get(buffer, -1), self.viewed_until.get(buffer, -1))

    def outlives_iteration(self, buffer: Buffer) -> bool:
        """Whether the next iteration of a loop may still see what the last one put in the buffer."""
        loop = self._loop_of.get(buffer)
        return loop is not None and self.end(buffer) >= self._spans[loop].stop - 0.5

    def _flatten(self, steps: list[Step], loops: tuple[Loop, ...], contexts: list[tuple[Loop, ...]]) -> None:
        for step in steps:
            start, inside = len(self.order), (*loops, step) if isinstance(step, Loop) else loops
            if isinstance(step, Loop):
                self._flatten(step.test, inside, contexts)
            self.order.append(step)
            contexts.append(inside)
            if isinstance(step, Loop):
                self._flatten(step.body, inside, contexts)
                self._spans[step] = range(start, len(self.order))
            elif isinstance(step, Branch):
                self._flatten(step.then, loops, contexts)
                self._flatten(step.otherwise, loops, contexts)

    def _use(self, buffer: Buffer, position: int, loops: tuple[Loop, ...]) -> None:
        if buffer not in self.first:
            self.first[buffer], self._loop_of[buffer] = position, loops[-1] if loops else None
        # What comes from outside a loop is needed until just after that loop.
        entered = (self._spans[loop] for loop in loops if self._spans[loop].start > self.first[buffer])
        until = next((span.stop - 0.5 for span in entered), position)
        self.used_until[buffer] = max(self.used_until.get(buffer, -1), until)

    def _follow_views(self) -> None:
        bases: dict[Buffer, list[Buffer]] = defaultdict(list)
        for step in self.order:
            if isinstance(step, Call) and step.kernel.returns_views:
                for result in buffers_written(step):
                    bases[result] += buffers_read(step)
        # Longest lives first, so that each buffer's bases need only be visited once.
        for root in sorted(bases, key=lambda buffer: -self.used_until[buffer]):
            pending = bases.pop(root, [])
            while pending:
                base = pending.pop()
                self.viewed_until[base] = max(self.viewed_until.get(base, -1), self.used_until[root])
                pending += bases.pop(base, ())


def plan_memory(program: Program, wants_slot: Callable[[Buffer, Lifetimes], bool] | None = None) -> None:
    """Fill in `program.slots` and `program.overwritten`. Static and dynamic sizes never share a slot."""
    life = Lifetimes.of(program)
    dying: dict[float, list[Buffer]] = defaultdict(list)
    slots, private = _Slots(), set[Buffer]()
    for position, (step, following) in enumerate(itertools.zip_longest(life.order, life.order[1:])):
        for buffer in buffers_written(step):
            if life.first[buffer] != position or (isinstance(step, Call) and step.kernel.returns_views):
                continue
            is_temp = isinstance(step, Alloc)
            needs_slot = (
                is_temp and not life.outlives_iteration(buffer) and (not wants_slot or wants_slot(buffer, life))
            )
            writer, written_at = (following, position + 1) if is_temp else (step, position)
            for other in _overwritable(writer, buffer):
                dies_here = life.used_until[other] == written_at and life.viewed_until.get(other, -1) < written_at
                if dies_here and other in private and needs_slot == (other in program.slots):
                    program.overwritten[buffer] = other
                    private.remove(other)
                    break
            private.add(buffer)
            if needs_slot:
                other_slot = program.slots.get(program.overwritten.get(buffer, buffer))
                program.slots[buffer] = slots.take(buffer) if other_slot is None else other_slot
                dying[math.ceil(life.end(buffer) - 0.5) if life.end(buffer) < FOREVER else FOREVER].append(buffer)
        for buffer in dying.pop(position, ()):
            if buffer in private:
                slots.release(buffer, program.slots[buffer])


def _overwritable(writer: Step | None, buffer: Buffer) -> list[Buffer]:
    """The buffers that the step, which fills `buffer`, has finished reading wherever it writes."""
    if writer is None or views_written(writer) != (buffer.whole,):
        return []
    if isinstance(writer, Call):
        return list(writer.may_overwrite)
    if not isinstance(writer, Map) or writer.reduction or writer.out.subscripts:
        return []
    elements = [inner for inner in walk_scalar(writer.body) if isinstance(inner, Element)]
    shifted = {x.view.buffer for x in elements if x.subscripts or not x.view.is_whole}
    return [x.view.buffer for x in elements if x.view.buffer not in shifted and x.dtype == buffer.dtype]


@attrs.define
class _Slots:
    sizes: list[int] = attrs.Factory(list)
    free: dict[bool, list[int]] = attrs.Factory(lambda: {False: [], True: []})
    """By whether their sizes are dynamic."""

    def take(self, buffer: Buffer) -> int:
        """The most recently freed slot that is large enough, as it is the likeliest to be in cache."""
        needed = max(nominal(dims.product(buffer.shape or ())), 1) * buffer.dtype.numpy.itemsize
        free = self.free[buffer.static_bytes is None]
        recent = [slot for slot in free[: -_RECENT_SLOTS - 1 : -1] if self.sizes[slot] <= _MAX_WASTE * needed]
        if not recent:
            self.sizes.append(needed)
            return len(self.sizes) - 1
        slot = max(recent, key=lambda slot: min(self.sizes[slot], needed))
        del free[free.index(slot, max(len(free) - _RECENT_SLOTS, 0))]
        self.sizes[slot] = max(self.sizes[slot], needed)
        return slot

    def release(self, buffer: Buffer, slot: int) -> None:
        self.free[buffer.static_bytes is None].append(slot)
