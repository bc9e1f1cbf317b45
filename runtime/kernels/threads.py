"""Spreads blocks of work over threads."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

THREAD_COUNT = contextvars.ContextVar("threads", default=1)


@functools.cache
def worker_pool(process_id: int) -> Any:
    """One pool per process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415  (slow to import, and rarely needed)

    return ThreadPoolExecutor(thread_name_prefix="irc")


def spread(work: Callable[[Any], object], blocks: Iterable[Any]) -> None:
    """Call `work` on each block. The caller takes blocks too, so it never waits for a thread that has no core."""
    queue = list(blocks)
    helper_count, pending = min(THREAD_COUNT.get(), len(queue)) - 1, iter(queue)

    def drain() -> None:
        for block in pending:
            work(block)

    def help_out() -> None:
        with np.errstate(all="ignore"):
            drain()

    helpers = [worker_pool(os.getpid()).submit(help_out) for _ in range(helper_count)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
