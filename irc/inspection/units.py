"""Numbers for people."""

from __future__ import annotations


def amount(count: float, unit: str) -> str:
    """As in `3.4 MB`, in powers of 1000."""
    prefixes = ["", "k", "M", "G", "T"]
    while count >= 999.5 and len(prefixes) > 1:
        count, prefixes = count / 1000, prefixes[1:]
    return f"{count:.3g} {prefixes[0]}{unit}"
