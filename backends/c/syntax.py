"""Spelling things in C. Text from a model appears only through `comment` and `string`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from irc.ir import DType

# Of generated lines, as of irc's own.
WIDTH = 120
INDENT = "    "

RESERVED_WORDS = """
    alignas alignof and asm assert auto bitand bitor bool break case catch char class compl complex concept const
    consteval constexpr constinit continue decltype default delete do double else enum errno explicit export extern
    false float for friend goto i386 if imaginary inline int linux long mips mutable namespace new noexcept noreturn
    not nullptr operator or private protected public register requires restrict return short signed sizeof sparc
    static stderr stdin stdout struct sun switch template this throw true try typedef typeid typename typeof union
    unix unsigned using virtual void volatile while xor and_eq or_eq xor_eq not_eq co_await co_return co_yield
    const_cast dynamic_cast reinterpret_cast static_cast static_assert thread_local math_errhandling size_t wchar_t
    char8_t char16_t char32_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t
""".split()  # noqa: SIM905
"""Those of C and C++, with the lower-case macros and types that a header's users are likely to have."""

_STORAGE = {"bool": "uint8_t", "float16": "uint16_t", "float32": "float", "float64": "double"}


def storage_type(dtype: DType) -> str:
    name = dtype.numpy.name
    return _STORAGE.get(name, f"{name}_t")


def value_type(dtype: DType) -> str:
    """The type that arithmetic on elements is done in."""
    return "float" if dtype == DType.FLOAT16 else storage_type(dtype)


def number(value: float, dtype: DType) -> str:
    if dtype.is_float:
        is_double = dtype == DType.FLOAT64
        with np.errstate(over="ignore"):
            rounded = np.float64(value) if is_double else np.float32(value)
        if not math.isfinite(rounded):
            return "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"
        return str(rounded) + ("" if is_double else "f")
    if abs(integer := int(value)) < 2**31:
        return str(integer)
    return "INT64_MIN" if integer == -(2**63) else f"{'UINT64_C' if integer >= 2**63 else 'INT64_C'}({integer})"


def comment(text: str) -> str:
    return f"/* {comment_text(text)} */"


def comment_text(text: str) -> str:
    """Printable ASCII that cannot end or nest a comment, splice a line, or form a trigraph."""
    plain = text.encode("ascii", "backslashreplace").decode()
    plain = "".join(character if character.isprintable() else f"\\x{ord(character):02x}" for character in plain)
    return plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "?\\?").replace("??", "?\\?")


def string(text: str) -> str:
    """A literal for a message. Control characters are spelled out in it, so that printing it is safe too."""
    printable = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    escapes = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in printable.encode()
    )
    return f'"{"".join(escapes)}"'


def braces(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items)) or 0}}}"


def wrap(opening: str, items: Sequence[str], closing: str, room: int = WIDTH - 8) -> list[str]:
    """A list on one line if it fits, else with its items filling indented lines."""
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= room:
        return [line]
    lines = [opening, INDENT[:-1]]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > room and lines[-1].strip():
            lines.append(INDENT[:-1])
        lines[-1] += f" {item},"
    return [*lines, closing]


def indented(lines: Iterable[str]) -> list[str]:
    return [line and INDENT + line for line in lines]
