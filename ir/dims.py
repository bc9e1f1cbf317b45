"""Dimensions: integers, or canonical polynomials over symbols.

A symbol stands for one non-negative size, the same wherever it appears in a module. `==` compares
forms, so it proves equality but never difference; `equal` and `at_most` answer yes, no or unknown.
"""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs

Dim: TypeAlias = "int | Expr"
Monomial: TypeAlias = "tuple[Atom, ...]"

# A model has few distinct sizes, and inference combines them again for every node.
_remembered = functools.lru_cache(maxsize=4096, typed=True)
# In characters. A longer limit would follow sizes through more layers, but every op on a size takes time in its length.
_MAX_FORMULA_LENGTH = 400


@attrs.frozen(order=True)
class Atom:
    """A factor that polynomial arithmetic cannot open: a symbol, or a function of dimensions."""

    text: str
    name: str = attrs.field(eq=False)
    arguments: tuple[Dim, ...] = attrs.field(default=(), eq=False)
    low: float = attrs.field(default=0, eq=False)
    high: float = attrs.field(default=math.inf, eq=False)


@attrs.frozen(repr=False, unsafe_hash=False)
class Expr:
    """A dimension that depends on symbols. Build one from `symbol` and arithmetic."""

    text: str
    terms: tuple[tuple[Monomial, int], ...] = attrs.field(eq=False)

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __add__(self, other: Dim) -> Dim:
        return _sum(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return mod(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return mod(other, self)


def symbol(name: str) -> Expr:
    """The size called `name`."""
    plain = name.isascii() and name.isidentifier() and name not in FUNCTIONS
    return _lift(Atom(name if plain else json.dumps(name), name))


def symbol_name(dim: Dim | None) -> str | None:
    """The name of a dimension that is one bare symbol."""
    atom = _sole_atom(dim)
    return atom.name if atom and not atom.arguments else None


def spelled(dim: Dim | None) -> int | str | None:
    """A size for a report: a number, the name of a symbol, or a formula."""
    return dim if dim is None or isinstance(dim, int) else symbol_name(dim) or str(dim)


def is_unknown(dim: Dim | None) -> bool:
    """Whether a size is missing, or so long a formula that tracking it would cost more than linear time."""
    return dim is None or (isinstance(dim, Expr) and len(dim.text) > _MAX_FORMULA_LENGTH and not symbol_name(dim))


def symbols(dim: Dim | None) -> set[str]:
    """The names of all symbols in a dimension."""
    found: set[str] = set()
    for monomial, _ in dim.terms if isinstance(dim, Expr) else ():
        for atom in monomial:
            found.update(*map(symbols, atom.arguments), () if atom.arguments else [atom.name])
    return found


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Replace symbols; the result is an int once all of them have int values."""

    def value_of(atom: Atom) -> Dim:
        if atom.arguments:
            return FUNCTIONS[atom.name](*(substitute(argument, values) for argument in atom.arguments))
        return values.get(atom.name, _lift(atom))

    return total(factor * product(map(value_of, monomial)) for monomial, factor in _terms(dim))


def total(dims: Iterable[Dim]) -> Dim:
    return _polynomial(term for dim in dims for term in _terms(dim))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


@_remembered
def bounds(dim: Dim) -> tuple[float, float]:
    """An interval that holds every value the dimension can take."""
    low: float = 0
    high: float = 0
    for monomial, factor in _terms(dim):
        ends: list[float] = [factor]
        for atom in monomial:
            corners = [a * b if a and b else 0 for a in ends for b in (atom.low, atom.high)]
            ends = [min(corners), max(corners)]
        low, high = low + ends[0], high + ends[-1]
    return low, high


def at_most(a: Dim, b: Dim) -> bool | None:
    """Whether `a <= b`; None if that depends on the symbols."""
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    low, high = bounds(b - a)
    return True if low >= 0 else False if high < 0 else None


def equal(a: Dim, b: Dim) -> bool | None:
    """Whether `a == b`; None if that depends on the symbols."""
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return a == b
    low, high = bounds(a - b)
    return False if low > 0 or high < 0 else None


def differ(a: Dim, b: Dim) -> bool | None:
    """Whether `a != b`; None if that depends on the symbols."""
    same = equal(a, b)
    return None if same is None else not same


def floordiv(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return _symbolic_floordiv(a, b)


@_remembered
def _symbolic_floordiv(a: Dim, b: Dim) -> Dim:
    if isinstance(b, Expr):
        exact = _exact_quotient(a, b)
        natural = bounds(a)[0] >= 0 and bounds(b)[0] >= 0
        return exact if exact is not None else _apply("floordiv", (a, b), 0 if natural else -math.inf, math.inf)
    if b < 0:
        return floordiv(-a, -b)
    whole = _polynomial((monomial, factor // b) for monomial, factor in _terms(a))
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    offset = dict(rest.terms).get((), 0)
    inner = _sole_atom(rest - offset)
    if inner and inner.name == "floordiv" and inner.arguments and isinstance(inner.arguments[1], int):
        # (n // d + c) // b = (n + c*d) // (d*b), which keeps a chain of strided windows short.
        numerator, divisor = inner.arguments
        if bounds(divisor)[0] > 0:
            return whole + floordiv(numerator + offset * divisor, divisor * b)
    common = math.gcd(b, *(factor for monomial, factor in rest.terms if monomial))
    if common > 1:
        return whole + floordiv(_polynomial((m, factor // common) for m, factor in rest.terms), b // common)
    low, high = (end if math.isinf(end) else end // b for end in bounds(rest))
    return whole + _apply("floordiv", (rest, b), low, high)


def ceildiv(a: Dim, b: int) -> Dim:
    return (a + (b - 1)) // b


def mod(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    if isinstance(b, int) and b > 0:
        rest = _polynomial((monomial, factor % b) for monomial, factor in _terms(a))
        return rest if isinstance(rest, int) else _apply("mod", (rest, b), 0, b - 1)
    return _apply("mod", (a, b), 0 if bounds(b)[0] >= 0 else -math.inf, math.inf)


def minimum(*dims: Dim) -> Dim:
    return _extreme("min", dims, min, at_most)


def maximum(*dims: Dim) -> Dim:
    return _extreme("max", dims, max, lambda a, b: at_most(b, a))


@_remembered
def broadcast(*dims: Dim) -> Dim:
    """The size that these broadcast to, given that they do. It is not their maximum: 0 beats 1."""
    sizes = [dim for dim in _flatten("broadcast", dims) if dim != 1]
    sizes = [size for size in sizes if not any(_is_capped(size, other) for other in sizes)]
    for size in sizes:
        if isinstance(size, int):
            return size
    if len(sizes) <= 1:
        return sizes[0] if sizes else 1
    return _apply("broadcast", tuple(sizes), max(0, min(bounds(size)[0] for size in sizes)), math.inf)


FUNCTIONS: Mapping[str, Callable[..., Dim]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


def render(dim: Dim, atom_text: Callable[[Atom], str]) -> str:
    """Write a dimension as a sum of products, with the caller's spelling of its atoms."""
    return _render(_terms(dim), atom_text)


def render_factored(dim: Dim, atom_text: Callable[[Atom], str]) -> str:
    """Like `render`, with common factors taken out. A product of n sums has 2**n terms until then."""
    terms = _terms(dim)
    if len(terms) < 3 or len(terms[0][0]) < 2:
        return render(dim, atom_text)

    def factor(part: Dim) -> str:
        return render(part, atom_text) if len(_terms(part)) == 1 else f"({render_factored(part, atom_text)})"

    first = terms[0][0][0]
    cofactor = _polynomial((monomial[1:], number) for monomial, number in terms if monomial[:1] == (first,))
    assert isinstance(cofactor, Expr)
    rest = dim - _lift(first) * cofactor
    if (quotient := _exact_quotient(rest, cofactor)) is not None:
        return f"{factor(_lift(first) + quotient)}*{factor(cofactor)}"
    return f"{atom_text(first)}*{factor(cofactor)} + {render_factored(rest, atom_text)}".replace("+ -", "- ")


def _render(terms: Iterable[tuple[Monomial, int]], atom_text: Callable[[Atom], str]) -> str:
    text = ""
    for monomial, factor in terms:
        factors = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        sign = (" - " if factor < 0 else " + ") if text else "-" * (factor < 0)
        text += sign + "*".join([*factors, *map(atom_text, monomial)])
    return text or "0"


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), int(dim)),)


@_remembered
def _sum(a: Expr, b: Dim) -> Dim:
    return _polynomial([*a.terms, *_terms(b)])


@_remembered
def _product(a: Expr, b: Dim) -> Dim:
    return _polynomial((tuple(sorted(m + n)), i * j) for m, i in a.terms for n, j in _terms(b))


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    # Highest degree first: long division relies on this being a monomial order.
    kept = sorted((term for term in sums.items() if term[1]), key=lambda term: (-len(term[0]), term[0]))
    if not kept or not kept[0][0]:
        return sums.get((), 0)
    return Expr(_render(kept, lambda atom: atom.text), tuple(kept))


def _lift(atom: Atom) -> Expr:
    return Expr(atom.text, (((atom,), 1),))


def _apply(name: str, arguments: tuple[Dim, ...], low: float, high: float) -> Dim:
    if low == high:
        return int(low)
    return _lift(Atom(f"{name}({', '.join(map(str, arguments))})", name, arguments, low, high))


def _sole_atom(dim: Dim | None) -> Atom | None:
    match dim:
        case Expr(terms=[([atom], 1)]):
            return atom
    return None


def _is_capped(dim: Dim, other: Dim) -> bool:
    """Whether `dim` is `min(k, other)` for a positive k. If the two broadcast at all, it is to `other`."""
    atom = _sole_atom(dim)
    caps = [size for size in atom.arguments if size != other] if atom and atom.name == "min" else []
    return atom is not None and len(atom.arguments) == 2 and len(caps) == 1 and bool(at_most(1, caps[0]))


def _flatten(name: str, dims: Iterable[Dim]) -> list[Dim]:
    """The distinct arguments of an associative, commutative function, in canonical order."""
    flat: set[Dim] = set()
    for dim in dims:
        atom = _sole_atom(dim)
        flat.update(atom.arguments if atom and atom.arguments and atom.name == name else [dim])
    return sorted(flat, key=str)


def _extreme(
    name: str, dims: Sequence[Dim], pick: Callable[[Iterable[float]], float], beats: Callable[[Dim, Dim], bool | None]
) -> Dim:
    numbers = [dim for dim in dims if isinstance(dim, int)]
    if len(numbers) == len(dims):
        return int(pick(numbers))
    kept: list[Dim] = []
    for dim in _flatten(name, dims):
        if not any(beats(other, dim) for other in kept):
            kept = [other for other in kept if not beats(dim, other)] + [dim]
    if len(kept) == 1:
        return kept[0]
    lows, highs = zip(*map(bounds, kept), strict=True)
    return _apply(name, tuple(kept), pick(lows), pick(highs))


def _exact_quotient(a: Dim, b: Expr) -> Dim | None:
    """Polynomial long division, or None if something remains."""
    divisor_atoms, divisor_factor = b.terms[0]
    quotient: Dim = 0
    while a != 0:
        monomial, factor = _terms(a)[0]
        atoms = list(monomial)
        for atom in divisor_atoms:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        if factor % divisor_factor:
            return None
        step = _polynomial([(tuple(atoms), factor // divisor_factor)])
        quotient, a = quotient + step, a - step * b
    return quotient
