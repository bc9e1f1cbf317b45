"""Runs shares of a kernel's steps on several threads.

Idle workers sleep, since spinning ones made models 1 to 5% slower.
"""

from __future__ import annotations

import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

Steps: TypeAlias = Sequence[Callable[[], object]]


class Share:
    """Steps that run once, on the first thread that comes for them. Any other waits until they are done."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.lock = steps, threading.Lock()
        self.error: Exception | None = None

    def run(self) -> None:
        with self.lock:
            steps, self.steps = self.steps, ()
            try:
                for step in steps:
                    step()
            except Exception as error:
                self.error = error


@functools.cache
def worker_inbox(process_id: int, index: int) -> queue.SimpleQueue[Share]:
    """Starts a worker. Each process has its own, since threads do not survive a fork."""
    inbox: queue.SimpleQueue[Share] = queue.SimpleQueue()

    def serve() -> None:
        np.seterr(all="ignore")
        while True:
            inbox.get().run()

    threading.Thread(target=serve, name=f"irc-{index}", daemon=True).start()
    return inbox


def run_together(own: Steps, *others: Steps) -> None:
    """The caller takes every share that no worker has begun, so it never waits for a thread that has no core."""
    shares, process_id = [Share(steps) for steps in others], os.getpid()
    try:
        for index, share in enumerate(shares):
            worker_inbox(process_id, index).put(share)
        for step in own:
            step()
    finally:
        for share in shares:
            share.run()
    for share in shares:
        if share.error:
            raise share.error
