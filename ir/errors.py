"""The errors that irc raises. Each message is written for the person who ran the compiler."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

import attrs

T = TypeVar("T")


class Error(Exception):
    """The model or the request cannot be served."""


class ModelError(Error):
    """A model file is unreadable or contradicts itself."""


class OptionError(Error):
    """An option does not fit the model, or names something that does not exist."""


class InferenceError(Error):
    """An op does not accept its operands or attributes."""


class VerificationError(Error):
    """A module breaks a rule of the IR."""


class ParseError(Error):
    """IR text is malformed."""


class PassError(Error):
    """A pipeline cannot be ordered, or a pass misbehaved."""


class ExecutionError(Error):
    """A model cannot run on the given inputs."""


class PluginError(Error):
    """A plugin failed to load."""


class UnavailableError(Error):
    """A framework or runtime is not there, so nothing can be checked."""


class NoCompilerError(OptionError):
    """The system has no C compiler."""


class CompileWarning(UserWarning):
    """The result is right, but something deserves a look."""


@attrs.frozen
class Gap:
    """One node that a frontend or a target cannot express."""

    op: str
    source: str
    reason: str = ""


class UnsupportedError(Error):
    """Every gap of a model in one message: a line per op and reason, with a count and an example."""

    def __init__(self, subject: str, gaps: Iterable[Gap], remedy: str = "") -> None:
        self.subject, self.gaps, self.remedy = subject, tuple(gaps), remedy
        super().__init__(subject, self.gaps, remedy)

    def __str__(self) -> str:
        sources: dict[tuple[str, str], list[str]] = {}
        for gap in self.gaps:
            sources.setdefault((gap.op, gap.reason), []).append(gap.source)
        lines = [f"{self.subject} does not support:"]
        for (op, reason), names in sorted(sources.items()):
            where = f"1 node, {names[0]!r}" if len(names) == 1 else f"{len(names)} nodes, such as {names[0]!r}"
            lines.append(f"  {op} ({where})" + (f": {reason}" if reason else ""))
        return "\n".join([*lines, self.remedy] if self.remedy else lines)


def suggest(name: str, known: Iterable[str]) -> str:
    """The tail of a message about a mistyped name: `; did you mean 'x'?`, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=3)
    return f"; did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    """The entry called `name`, or an `OptionError` with the nearest names."""
    if name not in known:
        raise OptionError(f"unknown {kind} {name!r}" + (suggest(name, known) or f"; choose from {', '.join(known)}"))
    return known[name]
