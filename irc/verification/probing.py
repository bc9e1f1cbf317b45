"""Finds a module's first wrong value while holding only a few of its values at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from irc import runtime
from irc.frontends.oracle import Feeds
from irc.ir import ExecutionError, Module, Node, Op, Value

# Of the values compared in one step. Each is held twice, and once more on its way from a child process.
BATCH_BYTES = 2**25


class _EnoughError(Exception):
    """Ends a run that has computed all that was wanted."""


def _observe(module: Module, feeds: Feeds, see: Callable[[Value, Any], None]) -> None:
    def observe(node: Node[Op], results: Sequence[Any]) -> None:
        if node.block is module.body:
            for value, data in zip(node.results, results, strict=True):
                see(value, data)

    with contextlib.suppress(ExecutionError, _EnoughError):
        for name, value in module.inputs.items():
            see(value, feeds[name])
        runtime.run(module, {name: feeds[name] for name in module.input_names}, observe)


def measure(module: Module, feeds: Feeds) -> dict[Value, int]:
    """The bytes of the inputs and of the outermost nodes' results, in order, as far as the module runs."""
    sizes = {}

    def see(value: Value, data: Any) -> None:
        sizes[value] = sum(item.nbytes for item in data) if isinstance(data, list) else data.nbytes

    _observe(module, feeds, see)
    return sizes


def compute(module: Module, feeds: Feeds, wanted: Iterable[Value]) -> dict[Value, Any]:
    """Those of the wanted values that the module reaches."""
    missing, found = set(wanted), {}

    def see(value: Value, data: Any) -> None:
        if value in missing:
            found[value] = data
            missing.remove(value)
        if not missing:
            raise _EnoughError

    _observe(module, feeds, see)
    return found


def first_wrong(sizes: Mapping[Value, int], judge: Callable[[list[Value]], Mapping[Value, bool]]) -> Value | None:
    """The first of these values that `judge` calls wrong. It is given batches, and leaves out what it cannot tell.

    If all do not fit one batch, an even sample narrows the search to what lies between right and wrong values.
    """
    pending, suspect = list(sizes), None
    while pending:
        stride = math.ceil(sum(sizes[value] for value in pending) / BATCH_BYTES) or 1
        batch = _within_budget(pending[min(stride, len(pending)) // 2 :: stride], sizes)
        is_wrong = judge(batch)
        if wrong := [value for value in batch if is_wrong.get(value)]:
            suspect = wrong[0]
            causes = _upstream([suspect])
            pending = [value for value in pending if value in causes]
        # A right shape or index says little about the numbers before it.
        right = [value for value in batch if is_wrong.get(value) is False and value.dtype.numpy.kind == "f"]
        cleared = _upstream(right).union(batch)
        pending = [value for value in pending if value not in cleared]
    return suspect


def _within_budget(values: Sequence[Value], sizes: Mapping[Value, int]) -> list[Value]:
    batch, room = list[Value](), BATCH_BYTES
    for value in values:
        if not batch or sizes[value] <= room:
            batch.append(value)
            room -= sizes[value]
    return batch


def _upstream(values: Collection[Value]) -> set[Value]:
    found, pending = set(values), list(values)
    while pending:
        node = pending.pop().node
        reads = [value for value in (node.reads() if node else ()) if value not in found]
        found.update(reads)
        pending += reads
    return found
