"""Runs a pipeline: provides properties, caches analyses, and repeats fixpoint groups."""

from __future__ import annotations

import itertools
import time
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from irc.ir import Error, InferenceError, Module, PassError, VerificationError, verify
from irc.ir.errors import CompileWarning
from irc.ir.origins import OriginDigests, find_origins
from irc.transforms.base import PROPERTIES, TARGET_PROPERTIES, Analyses, Numerics, Pass, Property, outside_irc
from irc.transforms.pipeline import Fixpoint, Step, providers


@attrs.frozen
class PassRun:
    """What observers learn after each run of a pass. `module` is the live module; clone it to keep it."""

    pass_: Pass
    module: Module
    changed: bool
    seconds: float


Observer: TypeAlias = Callable[[PassRun], None]


@attrs.define
class PassManager:
    """Applies steps to one module, in place.

    The IR, and the properties that a pass claims, are checked after every plugin pass, and with `check_each` after
    ours too.
    """

    module: Module
    observers: Sequence[Observer] = ()
    check_each: bool = False
    _analyses: Analyses = attrs.field(init=False)
    _known: set[str] = attrs.field(factory=set, init=False)
    _target_providers: dict[str, Pass] = attrs.field(factory=dict, init=False)
    """For each of the target's properties, the pass that last established it."""
    _converged: Fixpoint | None = attrs.field(default=None, init=False)
    """A group that has found nothing to do in the module as it now is."""
    _digests: OriginDigests | None = attrs.field(default=None, init=False)
    """None if the module has no `origin` nodes."""

    def __attrs_post_init__(self) -> None:
        self._analyses = Analyses(self.module)

    def run(self, steps: Sequence[Step]) -> bool:
        """Tell whether the module changed."""
        self._converged = None
        self._digests = OriginDigests(self.module) if find_origins(self.module) else None
        changed = self._drop_stale_origins()
        for step in steps:
            changed |= self._run_fixpoint(step) if isinstance(step, Fixpoint) else self._run_with_providers(step)
        if self._digests:
            self._digests.record()
        return changed

    def _drop_stale_origins(self) -> bool:
        dropped = bool(self._digests and self._digests.drop_stale())
        if dropped:
            self._analyses.keep_only(())
        return dropped

    def _run_fixpoint(self, group: Fixpoint) -> bool:
        if group == self._converged:
            return False
        count = len(group.passes)
        changers: list[str] = []
        quiet = 0
        for pass_ in itertools.islice(itertools.cycle(group.passes), count * group.max_rounds):
            quiet += 1
            if self._run_with_providers(pass_):
                changers.append(pass_.name)
                quiet = 0
            if quiet == count:
                break
        if quiet < count:
            # Each pass kept the module right, so stopping here costs optimisation only.
            culprits = ", ".join(dict.fromkeys(changers[-count:]))
            message = f"group {group.name!r} still changed after {group.max_rounds} rounds, through {culprits}"
            warnings.warn(message, CompileWarning, stacklevel=1)
        else:
            self._converged = group
        return bool(changers)

    def _run_with_providers(self, pass_: Pass) -> bool:
        changed = False
        needed = [*self._needed_of_target(pass_), *providers(pass_)]
        requires = {required.name for required, _ in needed}.intersection(pass_.requires)
        # A later provider may undo an earlier one's work, so go round until all hold at once.
        for _ in range(len(needed) + 1):
            if self._known.issuperset(requires):
                return self._run_pass(pass_) or changed
            for required, provider in needed:
                if required.name not in self._known and not required.holds(self.module):
                    changed |= self._run_pass(provider)
                    if not required.holds(self.module):
                        raise PassError(f"pass {provider.name!r} did not establish {required.name!r}")
                self._known.add(required.name)
        raise PassError(f"pass {pass_.name!r} requires {pass_.requires}, whose providers undo each other")

    def _needed_of_target(self, pass_: Pass) -> list[tuple[Property, Pass]]:
        provided = self._target_providers.items()
        return [(self._property(name), provider) for name, provider in provided if name in pass_.requires]

    def _property(self, name: str) -> Property:
        if name not in TARGET_PROPERTIES:
            return PROPERTIES[name]
        provider = self._target_providers[name]

        def leaves_nothing_to_do(module: Module) -> bool:
            copy = module.clone()
            return not provider.run(copy, Analyses(copy))

        return Property(name, leaves_nothing_to_do, provider.name)

    def _run_pass(self, pass_: Pass) -> bool:
        # A plugin's pass may be there to change what a model computes, whatever its `numerics` say.
        may_change_meaning = pass_.numerics == Numerics.LOSSY or outside_irc([type(pass_)])
        if self._digests and may_change_meaning:
            self._digests.record()
        start = time.perf_counter()
        try:
            changed = pass_.run(self.module, self._analyses)
        except Exception as error:
            if isinstance(error, Error) and not isinstance(error, InferenceError):
                raise
            raise PassError(f"{_title(pass_)} failed: {type(error).__name__}: {error}") from error
        seconds = time.perf_counter() - start
        if not isinstance(changed, bool):
            raise PassError(f"{_title(pass_)} must return whether it changed the module, not {changed!r}")
        if changed:
            self._converged = None
            self._analyses.keep_only(pass_.preserves)
            self._known.intersection_update(pass_.preserves)
        self._known.update(pass_.establishes)
        self._target_providers |= {name: pass_ for name in pass_.establishes if name in TARGET_PROPERTIES}
        if self.check_each or pass_.plugins():
            self._check(pass_, changed)
        if changed and may_change_meaning:
            self._drop_stale_origins()
        for observer in self.observers:
            observer(PassRun(pass_, self.module, changed, seconds))
        return changed

    def _check(self, pass_: Pass, changed: bool) -> None:
        try:
            verify(self.module)
        except VerificationError as error:
            raise PassError(f"{_title(pass_)} left invalid IR: {error}") from error
        for name in sorted(self._known):
            if name in TARGET_PROPERTIES and (not changed or name in pass_.establishes):
                continue  # checking runs the provider on a copy, which here could find nothing
            if not self._property(name).holds(self.module):
                raise PassError(f"{_title(pass_)} declares that {name!r} holds after it, but it does not")


def _title(pass_: Pass) -> str:
    return f"pass {pass_.name!r}" + (f" (from {', '.join(plugins)})" if (plugins := pass_.plugins()) else "")
