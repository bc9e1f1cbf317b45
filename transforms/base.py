"""What a pass is, and what it can declare: properties, analyses and order."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, TypeVar, cast, dataclass_transform

import attrs

from irc.ir import Module, PassError
from irc.ir.errors import look_up
from irc.ir.records import base_record

T = TypeVar("T")


class Numerics(enum.IntEnum):
    """What a pass may do to values. Its number is the lowest `-O` level that runs it."""

    EXACT = 1
    """The same arithmetic on the same numbers, up to the sign of zero and the order inside one kernel."""
    REASSOCIATING = 2
    """Equal in real arithmetic, so results differ by rounding."""
    LOSSY = 3
    """Runs only on request."""


@attrs.frozen
class Property:
    """A fact about a module that passes can require, with a way to check it and the pass that brings it about."""

    name: str
    holds: Callable[[Module], bool]
    provider: str


@attrs.frozen(eq=False)
class Analysis(Generic[T]):
    """A computation over a module whose result is cached until a pass changes the module without preserving it."""

    name: str
    compute: Callable[[Module], T]


@attrs.define
class Analyses:
    """The cache of analyses for one module."""

    module: Module
    _results: dict[Analysis[Any], Any] = attrs.field(factory=dict, init=False)

    def get(self, analysis: Analysis[T]) -> T:
        if analysis not in self._results:
            self._results[analysis] = analysis.compute(self.module)
        result: T = self._results[analysis]
        return result

    def keep_only(self, names: tuple[str, ...]) -> None:
        self._results = {analysis: result for analysis, result in self._results.items() if analysis.name in names}


@base_record()
class Pass:
    """The base of all passes. Define one with `@define_pass`; its fields are its options."""

    __attrs_attrs__: ClassVar[Any]
    name: ClassVar[str]
    numerics: ClassVar[Numerics] = Numerics.EXACT
    requires: ClassVar[tuple[str, ...]] = ()
    """Properties that must hold first. The manager runs their providers where they do not."""
    establishes: ClassVar[tuple[str, ...]] = ()
    preserves: ClassVar[tuple[str, ...]] = ()
    """Properties and analyses that survive this pass's changes. All others are dropped."""
    after: ClassVar[tuple[str, ...]] = ()
    """Passes or groups that come earlier if they run at all."""
    before: ClassVar[tuple[str, ...]] = ()
    group: ClassVar[str | None] = None
    """Passes of one group repeat together until none changes the module."""
    automatic: ClassVar[bool] = True
    """Whether the default pipeline includes the pass."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        """Edit the module in place, and tell whether anything changed."""
        raise NotImplementedError

    def plugins(self) -> list[str]:
        """The modules outside irc whose code this pass runs."""
        return outside_irc([type(self)])

    def __str__(self) -> str:
        """The pass as `--passes` spells it."""
        options = [(field, getattr(self, field.name)) for field in attrs.fields(type(self)) if field.repr]
        changed = [f"{field.name}={value}" for field, value in options if value != field.default]
        return self.name + (f"({', '.join(changed)})" if changed else "")


def outside_irc(definitions: Iterable[Any]) -> list[str]:
    return sorted({item.__module__ for item in definitions if not item.__module__.startswith("irc.")})


PassT = TypeVar("PassT", bound=Pass)

PASSES: dict[str, type[Pass]] = {}
PROPERTIES: dict[str, Property] = {}
ANALYSES: dict[str, Analysis[Any]] = {}

TARGET_PROPERTIES = ("layout", "legal", "compressed")
"""Properties whose providers the target configures, in the order in which they come to hold.

One holds when its provider would change nothing, and so always where a pipeline has none.
"""


def _register(table: dict[str, T], name: str, entry: T) -> T:
    if name in table or (table is PROPERTIES and name in TARGET_PROPERTIES):
        raise PassError(f"the name {name!r} is already taken")
    table[name] = entry
    return entry


@dataclass_transform(frozen_default=True, field_specifiers=(attrs.field,))
def define_pass(name: str) -> Callable[[type[PassT]], type[PassT]]:
    """Make a class a frozen pass record and register it as `name`."""

    def register(cls: type[PassT]) -> type[PassT]:
        record = attrs.frozen(cls)
        record.name = name
        _register(PASSES, name, cast("type[Pass]", record))
        return record

    return register


def find_pass(name: str) -> Any:
    """The class of a registered pass, to run it or to add rules to it."""
    return look_up("pass", name, PASSES)


def define_property(name: str, provider: str) -> Callable[[Callable[[Module], bool]], Property]:
    """Make a predicate the check of a property, which the pass named `provider` establishes."""
    return lambda holds: _register(PROPERTIES, name, Property(name, holds, provider))


def define_analysis(name: str) -> Callable[[Callable[[Module], T]], Analysis[T]]:
    """Make a function of a module an analysis, for `Analyses.get`."""
    return lambda compute: _register(ANALYSES, name, Analysis(name, compute))
