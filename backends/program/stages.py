"""What happens to a program between selection and printing, and how to watch that."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

from irc.backends.program.cleanup import forward_copies, remove_dead_steps
from irc.backends.program.memory import Lifetimes, plan_memory
from irc.backends.program.steps import Program
from irc.backends.program.verifier import verify_program
from irc.backends.program.views import Buffer

STAGES = ("select-kernels", "forward-copies", "plan-memory")

_WATCHER: contextvars.ContextVar[Callable[[str, Program], None] | None] = contextvars.ContextVar("watch", default=None)


@contextlib.contextmanager
def watching(watcher: Callable[[str, Program], None]) -> Iterator[None]:
    """Call `watcher` with the name of each stage and the program after it."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def finish(program: Program, wants_slot: Callable[[Buffer, Lifetimes], bool] | None = None) -> Program:
    """Make a program that was just selected ready to be printed."""
    stages: tuple[Callable[[Program], None], ...]
    stages = remove_dead_steps, forward_copies, functools.partial(plan_memory, wants_slot=wants_slot)
    for name, stage in zip(STAGES, stages, strict=True):
        stage(program)
        if watcher := _WATCHER.get():
            watcher(name, program)
    verify_program(program)
    return program
