"""How `verify` and `run` execute what a backend has written."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc.ir import Module, OptionError


@attrs.frozen
class Timed:
    """A step of a compiled model, for `--profile`."""

    kernel: str
    source: str
    """The source nodes and the result's type, or else the name of the result."""
    place: str


@attrs.define
class Session:
    """A compiled model that is ready to run."""

    path: Path

    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        """The outputs by name. `outputs` is empty where the caller does not know them, and then means all.

        For a model with state, `feeds` may also hold every state, and the result then holds their outputs too.
        """
        raise NotImplementedError

    def signature(self) -> Module:
        """A module with the model's inputs and nothing else. A backend that `recognizes` its files needs this."""
        raise NotImplementedError

    def profile(self, feeds: Mapping[str, Any]) -> dict[Timed, float]:
        """The seconds that each step takes."""
        raise OptionError("--profile needs a source model or a numpy package")


@attrs.frozen
class Runtime:
    title: str
    session: Callable[[Path], Session] | str
    """Its `Session` class, or `"module:Class"` for one that is slow to import."""
    extra: str = ""
    """The extra of irc that installs it."""
    may_crash: bool = True
    """If so, `irc run` keeps it in a child process, as `verify` does with all."""
    tells_shapes: bool = True
    """Whether the inputs of `Session.signature` have their true shapes, so that data can be made up."""
    least_rtol: float = 0.0
    """For one whose kernels approximate."""
    has_integer_kernels: bool = attrs.field(default=False, kw_only=True)
    """Whether it runs any op between `dequantize` and `quantize` in fixed point, and so rounds in its own way."""
    keeps_dtypes: bool = True

    def open(self, path: Path) -> Session:
        session: Session = (pkgutil.resolve_name(self.session) if isinstance(self.session, str) else self.session)(path)
        return session
