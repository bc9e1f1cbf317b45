"""Shows a pipeline at work, on standard error."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import click

from irc.cli.terminal import print_table
from irc.ir.errors import look_up
from irc.ir.text.printer import elide, to_text
from irc.transforms.base import PASSES
from irc.transforms.manager import Observer, PassRun
from irc.transforms.pipeline import Step, describe


@contextlib.contextmanager
def traced(
    steps: Sequence[Step], print_pipeline: bool, print_after: Sequence[str] | None, time_passes: bool
) -> Iterator[list[Observer]]:
    """The observers that the tracing flags ask for."""
    watched = print_after or ()
    for name in watched:
        look_up("pass", name, {"all": None, **PASSES})
    if print_pipeline:
        click.echo(describe(steps), err=True)
    runs: dict[str, list[tuple[float, bool]]] = {}

    def observe(run: PassRun) -> None:
        runs.setdefault(run.pass_.name, []).append((run.seconds, run.changed))
        if run.pass_.name in watched or (run.changed and "all" in watched):
            first = len(runs[run.pass_.name]) == 1
            text = to_text(run.module, elide) if run.changed or first else ""
            click.echo(f"# after {run.pass_}{'' if run.changed else ' (no change)'}\n{text}", err=True)

    yield [observe]
    if time_passes:
        totals = [
            (sum(s for s, _ in times), name, len(times), sum(c for _, c in times)) for name, times in runs.items()
        ]
        rows = [
            (name, count, changes, f"{seconds * 1e3:.1f}") for seconds, name, count, changes in sorted(totals)[::-1]
        ]
        print_table(["pass", "runs", "changes", "ms"], rows, err=True)
