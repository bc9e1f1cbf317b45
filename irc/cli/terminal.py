"""Tables, labelled lines and progress for the terminal."""

from __future__ import annotations

import contextlib
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

_CLEAR_LINE = "\r\x1b[K"
# Between lines of progress in a log: often enough to show life, and seldom enough not to flood it.
_LOG_INTERVAL_SECONDS = 10
# Of wrapped text. Narrower or wider lines are hard to read, whatever the terminal.
_MIN_WIDTH, _MAX_WIDTH = 40, 120


def printable(text: str) -> str:
    """The text with escapes for the characters that could steer a terminal, since a model's names may hold any."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False) -> None:
    """Cells are plain text, whatever a model's names hold. In a pipe, rows are never wrapped."""
    # rich takes as long to import as a small model takes to compile.
    from rich import console, table, text  # noqa: PLC0415

    grid = table.Table(*(table.Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(text.Text(printable(str(cell))) for cell in row))
    screen = console.Console(stderr=err)
    if not screen.is_terminal:
        screen.width = 10_000
    screen.print(grid)


def print_labelled(rows: Iterable[tuple[str, str]], wrapped: Sequence[str] = ()) -> None:
    """Two columns. Only rows with a label in `wrapped` are wrapped, so that the others can be pasted."""
    rows = list(rows)
    indent = max(len(label) for label, _ in rows) + 2
    for label, text in rows:
        lines = printable(text).split("\n")
        if label in wrapped:
            width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH) - indent, _MIN_WIDTH)
            lines = [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)]
        click.echo(click.style(label.ljust(indent), bold=True) + f"\n{' ' * indent}".join(lines))


def print_message(kind: str, text: str) -> None:
    """An error or a warning, in place of any progress line."""
    click.echo(f"{_CLEAR_LINE * sys.stderr.isatty()}{kind}: {printable(text)}", err=True)


@contextlib.contextmanager
def progress(enabled: bool = True, *, logged: bool = False) -> Iterator[Callable[[str], None]]:
    """A function that says what is going on, in one line that vanishes at the end.

    In a pipe it is silent, unless `logged`: then it breaks a long silence with a line.
    """
    shown, last_line = enabled and sys.stderr.isatty(), time.monotonic()

    def show(activity: str) -> None:
        nonlocal last_line
        if shown:
            line = printable(activity and f"{activity}...").replace("\n", " ")
            click.echo(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], nl=False, err=True)
        elif logged and activity and time.monotonic() - last_line > _LOG_INTERVAL_SECONDS:
            print_message("progress", activity)
            last_line = time.monotonic()

    try:
        yield show
    finally:
        show("")
