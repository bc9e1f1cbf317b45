"""Tables for the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False) -> None:
    """Cells are plain text, whatever a model's names hold. In a pipe, rows are never wrapped."""
    # rich takes as long to import as a small model takes to compile.
    from rich import console, table, text  # noqa: PLC0415

    grid = table.Table(*headings, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(text.Text(str(cell)) for cell in row))
    screen = console.Console(stderr=err)
    if not screen.is_terminal:
        screen.width = 10_000
    screen.print(grid)
