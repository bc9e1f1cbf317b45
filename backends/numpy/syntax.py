"""Spelling things in Python. Text from a model appears only in comments and literals, escaped."""

from __future__ import annotations

import math
from collections.abc import Sequence

# Of generated lines, as of irc's own.
WIDTH = 120
INDENT = "    "


def literal(value: object) -> str:
    match value:
        case float() if not math.isfinite(value):
            return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
        case str():
            return _string(str(value))
        case tuple():
            return tuple_of([literal(item) for item in value])
        case None | int() | float() | bytes():
            return repr(value)
    return _string(str(value))


def _string(text: str) -> str:
    quoted = repr(text)
    return f'"{quoted[1:-1]}"' if '"' not in text else quoted


def tuple_of(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def wrap(indent: str, opening: str, items: Sequence[str], closing: str) -> list[str]:
    """A bracketed list on one line if it fits, else with its items filling indented lines."""
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH or not items:
        return [line]
    lines = [indent + opening, indent + INDENT[:-1]]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > WIDTH and lines[-1].strip():
            lines.append(indent + INDENT[:-1])
        lines[-1] += f" {item},"
    return [*lines, indent + closing]


def comment(text: str) -> str:
    return f"# {text if text.isprintable() else ascii(text)}"
