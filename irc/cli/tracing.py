"""Shows a pipeline at work, on standard error."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Sequence

import attrs
import click

from irc.backends.program.stages import STAGES, watching
from irc.backends.program.steps import Program
from irc.backends.program.text import program_text
from irc.cli.terminal import print_table
from irc.ir.errors import look_up
from irc.ir.text.printer import elide, to_text
from irc.transforms.base import PASSES
from irc.transforms.manager import Observer, PassRun
from irc.transforms.pipeline import Step, describe


@attrs.define
class _Total:
    runs: int = 0
    changes: int = 0
    seconds: float = 0.0


@contextlib.contextmanager
def traced(
    steps: Sequence[Step], print_pipeline: bool, print_after: Sequence[str] | None, time_passes: bool
) -> Iterator[list[Observer]]:
    """The observers that the tracing flags ask for."""
    watched = print_after or ()
    for name in watched:
        look_up("pass", name, dict.fromkeys(("all", *PASSES, *STAGES)))
    if print_pipeline:
        click.echo(describe(steps), err=True)
    totals: dict[str, _Total] = collections.defaultdict(_Total)

    def observe(run: PassRun) -> None:
        total = totals[run.pass_.name]
        total.runs += 1
        total.changes += run.changed
        total.seconds += run.seconds
        if run.pass_.name in watched or (run.changed and "all" in watched):
            text = to_text(run.module, elide) if run.changed or total.runs == 1 else ""
            click.echo(f"# after {run.pass_}{'' if run.changed else ' (no change)'}\n{text}", err=True)

    def observe_program(stage: str, program: Program) -> None:
        if stage in watched or "all" in watched:
            click.echo(f"# after {stage}\n{program_text(program)}", err=True)

    with watching(observe_program):
        yield [observe]
    if time_passes:
        slowest = sorted(totals.items(), key=lambda item: -item[1].seconds)
        rows = [(name, total.runs, total.changes, f"{total.seconds * 1e3:.1f}") for name, total in slowest]
        print_table(["pass", "runs", "changes", "ms"], rows, err=True)
