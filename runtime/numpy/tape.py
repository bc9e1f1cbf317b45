"""Lets a kernel record its NumPy calls once, and replay them while its operands stay where they are.

Slicing blocks in Python costs as much as computing a small layer, and holds the GIL that other threads need.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from irc.runtime.numpy.arena import TRANSIENT, Arena, current_arena
from irc.runtime.numpy.blocks import spans
from irc.runtime.numpy.threads import run_together
from irc.runtime.reference.common import Array

# One per kernel call and set of sizes. The bound keeps a process that sees ever new sizes from growing.
CACHED_TAPES = 2**13
# In elements. To replay a tape without `out`, its result must be copied. For a larger one, recording anew is cheaper.
LARGEST_COPIED_RESULT = 2**22
# Waking a thread pays from about this many elementwise operations.
WORK_PER_THREAD = 2**18

Block = TypeVar("Block")
Operands = ParamSpec("Operands")


class Tape:
    """A kernel's calls, with their operands bound.

    While it records, a kernel may only take views of its operands. Anything that reads or writes their elements,
    such as a reshape that copies, must be a step.
    """

    def __init__(self, arena: Arena, is_reusable: bool) -> None:
        self.is_reusable = is_reusable
        self.arena, self.threads, self.share = arena, arena.threads, 0
        self.steps: list[Callable[[], object]] = []

    def add(self, function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        self.steps.append(functools.partial(function, *arguments, **keywords))

    def copy(self, source: Array | float, target: Array) -> Array:
        self.add(target.__setitem__, ..., source)
        return target

    def scratch(self, name: str, sizes: Sequence[int]) -> Array:
        """An uninitialised float32 array that is this share's until it asks for the same name again."""
        return self.arena.scratch((name, self.share), sizes)

    def result(self, out: Array | None, sizes: Sequence[int]) -> Array:
        """Where the steps should leave the result. Without `out`, the caller gets an array of its own."""
        if out is not None:
            return out
        self.is_reusable &= math.prod(sizes) <= LARGEST_COPIED_RESULT
        return self.scratch("result", sizes) if self.is_reusable else np.empty(sizes, np.float32)

    def contiguous(self, x: Array, name: str) -> Array:
        return x if x.flags.c_contiguous else self.copy(x, self.scratch(name, x.shape))

    def expect(self, work: int) -> None:
        """Use no more threads than this many elementwise operations can keep busy."""
        self.threads = max(min(self.threads, work // WORK_PER_THREAD), 1)

    def spread(self, blocks: Sequence[Block]) -> Iterator[Block]:
        """The blocks, in order. The steps that are added for them are shared out among the threads."""
        if self.threads == 1 or len(blocks) < 2:
            yield from blocks
            return
        steps, threads, shares = self.steps, self.threads, []
        for share, span in enumerate(spans(len(blocks), len(blocks), threads)):
            self.steps, self.threads, self.share = [], 1, share
            shares.append(self.steps)
            yield from blocks[span]
        self.steps, self.threads, self.share = steps, threads, 0
        self.add(run_together, *shares)


def recorded(kernel: Callable[Concatenate[Tape, Operands], Array]) -> Callable[Operands, Array]:
    """Makes a kernel out of a function that adds steps to a tape and returns the array that they will fill."""

    @functools.wraps(kernel)
    def run(*operands: Any, **keywords: Any) -> Array:
        arena = current_arena()
        key = (kernel, *keywords, *map(arena.place, (*operands, *keywords.values())))
        if TRANSIENT in key and arena.place(keywords.get("out")) is not TRANSIENT:
            operands = tuple(arena.stabilize(*pair) for pair in enumerate(operands))
            keywords = {name: arena.stabilize(name, x) for name, x in keywords.items()}
            key = (kernel, *keywords, *map(arena.place, (*operands, *keywords.values())))
        if known := arena.tapes.get(key):
            steps, result = known
        else:
            tape = Tape(arena, TRANSIENT not in key)
            result, steps = kernel(tape, *operands, **keywords), tape.steps
            if tape.is_reusable:
                if len(arena.tapes) == CACHED_TAPES:
                    arena.tapes.clear()
                arena.tapes[key] = steps, result
        for step in steps:
            step()
        return result.copy() if keywords.get("out") is None and not result.flags.owndata else result

    return run
