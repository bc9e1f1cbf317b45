"""Numbers and sizes for people."""

from __future__ import annotations

import re

_MAX_FORMULA = 20
"""Room for `past + length` or `(height - 1) // 2`, and little more."""
# More would no longer fit in a node's label.
_MAX_SYMBOLS = 3


def amount(count: float, unit: str) -> str:
    """As in `3.4 MB`, in powers of 1000."""
    prefixes = ["", "k", "M", "G", "T"]
    while count >= 999.5 and len(prefixes) > 1:
        count, prefixes = count / 1000, prefixes[1:]
    return f"{count:.3g} {prefixes[0]}{unit}"


def short_type(text: str) -> str:
    """A type such as `float32[n, 3]`, with each long formula cut down to the sizes it depends on, as in `f(n, m)`."""
    head, bracket, sizes = text.partition("[")
    if not sizes.endswith("]"):
        return text
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r'"(?:\\.|[^"\\])*"|[(),]|]$', sizes):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "]" or (mark[0] == "," and depth == 0):
            parts.append(_short_size(sizes[start : mark.start()].strip()))
            start = mark.end()
    return f"{head}{bracket}{', '.join(parts)}]"


def _short_size(size: str) -> str:
    if "(" not in size or (len(size) <= _MAX_FORMULA and "broadcast(" not in size):
        return size
    # A name that no bracket follows is a symbol.
    symbols = list(dict.fromkeys(re.findall(r'"(?:\\.|[^"\\])*"|\b[^\W\d]\w*\b(?!\()', size)))
    return f"f({', '.join(symbols[:_MAX_SYMBOLS] + ['...'] * (len(symbols) > _MAX_SYMBOLS))})"
