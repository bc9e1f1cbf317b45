"""Proves that a size is constant where polynomial arithmetic cannot, as with `n - 2*floordiv(n, 2) - mod(n, 2)`."""

from __future__ import annotations

import math

from irc.ir import Dim, dims

# The size is evaluated at every point of one period, so this bounds the time.
_MAX_PERIOD = 2048


def constant_value(size: Dim) -> int | None:
    """The one value of a size that is linear in one symbol but for divisions and remainders by numbers.

    Such a size grows by the same amount in each period, so one period of trials is a proof.
    """
    if isinstance(size, int):
        return size
    names = dims.symbols(size)
    growth = _growth(size) if len(names) == 1 else None
    if not growth or growth[0] > _MAX_PERIOD or growth[1]:
        return None
    first, *others = (dims.substitute(size, dict.fromkeys(names, n)) for n in range(growth[0]))
    return first if isinstance(first, int) and all(other == first for other in others) else None


def _growth(size: Dim) -> tuple[int, int] | None:
    """A period, and how much the size grows whenever the symbol grows by that."""
    period, rise = 1, 0
    for atoms, coefficient in size.terms if isinstance(size, dims.Expr) else ():
        if atoms:
            if len(atoms) > 1 or not (part := _atom_growth(atoms[0])):
                return None
            common = math.lcm(period, part[0])
            period, rise = common, rise * (common // period) + coefficient * part[1] * (common // part[0])
    return period, rise


def _atom_growth(atom: dims.Atom) -> tuple[int, int] | None:
    if not atom.arguments:
        return 1, 1
    divisor = atom.arguments[-1]
    if atom.name not in ("floordiv", "mod") or not isinstance(divisor, int) or divisor <= 0:
        return None
    if not (inner := _growth(atom.arguments[0])):
        return None
    repeats = divisor // math.gcd(inner[1], divisor)
    return inner[0] * repeats, inner[1] * repeats // divisor if atom.name == "floordiv" else 0
