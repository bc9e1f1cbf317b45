"""Removes the steps that selection, which sees one node at a time, leaves behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from irc.backends.program.scalars import Element
from irc.backends.program.steps import (
    Alloc,
    Call,
    Check,
    Let,
    Map,
    Program,
    Step,
    bodies,
    buffers_read,
    buffers_written,
    changes_state,
    symbols_of,
    symbols_read,
    views_written,
    walk,
)
from irc.backends.program.views import Buffer, View
from irc.ir import dims


def remove_dead_steps(program: Program) -> None:
    """Emitters read sizes from the types, which leaves most of a graph's own shape arithmetic unused."""
    writers: dict[Buffer | str, list[Step]] = defaultdict(list)
    parents: dict[Step, Step] = {}
    pending: list[Step] = []
    for step in walk(program.steps):
        for target in [step.symbol] if isinstance(step, Let) else buffers_written(step):
            writers[target].append(step)
        parents.update((inner, step) for body in bodies(step) for inner in body)
        if isinstance(step, Check) or changes_state(step):
            pending.append(step)

    def need(buffers: Iterable[Buffer], symbols: Iterable[str]) -> None:
        for targets in (buffers, symbols):
            pending.extend(writer for target in targets for writer in writers.pop(target, ()))

    for view in program.outputs:
        need([view.buffer], symbols_of(view.shape))
    live: set[Step] = set()
    while pending:
        if (step := pending.pop()) not in live:
            live.add(step)
            pending += [parents[step]] if step in parents else []
            need((*buffers_read(step), *buffers_written(step)), symbols_read(step))
    for steps in _all_bodies(program):
        steps[:] = [step for step in steps if step in live]


def _all_bodies(program: Program) -> list[list[Step]]:
    return [program.steps, *(body for step in walk(program.steps) for body in bodies(step))]


def forward_copies(program: Program) -> None:
    """Lets a step write straight to where its result would be copied, such as into a padded or joined array.

    This counts on a rule of emitters: a copy never overwrites what its body wrote since the target's `Alloc`.
    """
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in walk(program.steps):
        for buffer in dict.fromkeys((*buffers_read(step), *buffers_written(step))):
            users[buffer].append(step)
    for view in program.outputs:
        users[view.buffer] += users[view.buffer][-1:]  # the caller reads it too
    for steps in _all_bodies(program):
        _Forwarding(steps, users).run()


class _Forwarding:
    """Within one body. It goes backward, so that a result moves along a whole chain of copies."""

    def __init__(self, steps: list[Step], users: dict[Buffer, list[Step]]) -> None:
        self.steps, self.users = steps, users
        self.places: dict[Step, float] = {step: index for index, step in enumerate(steps)}
        self.last_set: dict[str, int] = {}
        for index, step in enumerate(steps):
            self.last_set.update((inner.symbol, index) for inner in walk([step]) if isinstance(inner, Let))

    def run(self) -> None:
        for step in reversed(self.steps):
            if isinstance(step, Map) and (source := step.copied):
                self.forward(step, source)
        self.steps[:] = sorted(self.places, key=self.places.__getitem__)

    def forward(self, copy: Map, source: View) -> None:
        target, source_users = copy.out.view, self.users[source.buffer]
        if len(source_users) != 3 or not self.users[target.buffer] or source_users[2] is not copy:
            return
        (allocation, writer, _), target_allocation = source_users, self.users[target.buffer][0]
        if not isinstance(allocation, Alloc) or not isinstance(target_allocation, Alloc):
            return
        if not all(step in self.places for step in (allocation, writer, target_allocation)):
            return
        needed = symbols_of((*(target.buffer.shape or ()), target.offset, *target.shape, *target.strides))
        if any(self.last_set.get(name, -1) > self.places[allocation] for name in needed):
            return
        if _redirect(writer, source, target):
            if self.places[allocation] < self.places[target_allocation]:
                self.places[target_allocation] = self.places[allocation]
                target_allocation.comment = allocation.comment or target_allocation.comment
            del self.places[allocation], self.places[copy]


def _redirect(writer: Step, source: View, target: View) -> bool:
    """Make the step that fills the source's buffer write the target instead, if it can."""
    written = views_written(writer)
    order = source.storage_order()
    stored, target = source.transposed(order), target.transposed(order)
    if len(written) != 1 or not _covers(written[0]) or not _covers(stored):
        return False
    place = target.reshaped(written[0].shape)
    if place is None or source.buffer in buffers_read(writer):
        return False
    if isinstance(writer, Map) and not writer.out.subscripts:
        writer.out = Element(place)
        return True
    if isinstance(writer, Call):
        signature = writer.kernel.signature
        if signature.outputs[0].accepts(place) if signature else writer.kernel.strided_out and place == target:
            writer.outputs, writer.may_overwrite = (place,), ()
            return True
    return False


def _covers(view: View) -> bool:
    return view.offset == 0 and view.is_contiguous and dims.product(view.shape) == dims.product(view.buffer.shape or ())
