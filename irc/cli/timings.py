"""The tables of `irc run --profile`."""

from __future__ import annotations

import collections
from collections.abc import Mapping

import click

from irc.backends.runtime import Timed
from irc.cli.terminal import print_table

# The rows that are shown: about one screen.
_SLOWEST = 25


def print_profile(timings: Mapping[Timed, float]) -> None:
    """The slowest statements of a generated package, then the total of each kernel."""
    total = sum(timings.values())

    def cost(seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:8.3f}", f"{seconds / (total or 1):6.1%}"

    slowest = sorted(timings, key=timings.__getitem__, reverse=True)[:_SLOWEST]
    statements = [(*cost(timings[statement]), statement.kernel, statement.source) for statement in slowest]
    print_table(["      ms", " share", "kernel", "source"], statements)
    click.echo()

    times = collections.defaultdict(list)
    for statement, seconds in timings.items():
        times[statement.kernel].append(seconds)
    kernels = sorted(times, key=lambda kernel: sum(times[kernel]), reverse=True)
    rows = [(*cost(sum(times[kernel])), kernel, len(times[kernel])) for kernel in kernels]
    print_table(["      ms", " share", "kernel", "ops"], [*rows, (*cost(total), "in all", len(timings))])
    click.echo()
