"""Orders the passes that a target asks for, and the optimiser's passes that must wait for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irc.transforms.base import TARGET_PROPERTIES, Pass
from irc.transforms.pipeline import Fixpoint, Step, check_declarations, members, sort_names


def schedule(
    optimiser: Sequence[Step], preparation: Sequence[Step], finishing: Sequence[Step], entry: Sequence[Step] = ()
) -> list[Step]:
    """The whole pipeline. The optimiser's `simplify` group runs again, to tidy up after `entry` and the preparation."""
    early, waiting = _split(optimiser, [*preparation, *finishing])
    tidy = [step for step in early if isinstance(step, Fixpoint) and step.name == "simplify"][:1]
    late = _ordered([*preparation, *waiting, *(tidy if preparation else []), *finishing])
    return [*early, *entry, *(tidy if entry else []), *_with_providers(late)]


def _split(optimiser: Sequence[Step], target: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The optimiser's steps that can run at once, and those that need the target's to have run."""
    late_names = {name for step in target for p in members(step) if not p.automatic for name in (p.name, step.name)}
    missing = set(TARGET_PROPERTIES)
    early: list[Step] = []
    waiting: list[Step] = []
    for step in optimiser:
        late = []
        for pass_ in members(step):
            if missing.intersection(pass_.requires) or (pass_.automatic and late_names.intersection(pass_.after)):
                late.append(pass_)
                late_names.add(pass_.name)
            else:
                missing.difference_update(pass_.establishes)
        rest = tuple(pass_ for pass_ in members(step) if pass_ not in late)
        if not late:
            early.append(step)
        elif not rest:
            waiting.append(step)
            late_names.add(step.name)
        else:
            early.append(Fixpoint(step.name, rest, step.max_rounds) if isinstance(step, Fixpoint) else step)
            waiting += late
    return early, waiting


def _own(step: Step) -> list[Pass]:
    """The passes whose declarations are the step's. A fixpoint may also borrow passes of other groups."""
    return [pass_ for pass_ in members(step) if pass_ is step or pass_.group == step.name]


def _providers(steps: Sequence[Step]) -> dict[str, Step]:
    provider = {name: step for step in steps for pass_ in _own(step) for name in pass_.establishes}
    return {name: provider[name] for name in TARGET_PROPERTIES if name in provider}


def _ordered(steps: Sequence[Step]) -> list[Step]:
    """Sorted by `requires`, `after` and `before`. Otherwise the given order stays."""
    labelled: dict[str, Step] = {}
    for step in steps:
        labelled[step.name if step.name not in labelled else f"{step.name} ({len(labelled)})"] = step
    label_of = {id(step): label for label, step in labelled.items()}
    providers = _providers(steps)

    def running(name: str) -> list[str]:
        named = [label for label, step in labelled.items() if step.name == name]
        return named or [label for label, step in labelled.items() if any(p.name == name for p in members(step))]

    edges = []
    for label, step in labelled.items():
        inside = {step.name, *(pass_.name for pass_ in members(step))}
        for pass_ in _own(step):
            check_declarations(type(pass_))
            edges += [(other, label) for name in pass_.after if name not in inside for other in running(name)]
            edges += [(label, other) for name in pass_.before if name not in inside for other in running(name)]
            edges += [(label_of[id(providers[name])], label) for name in _implied(pass_) if name in providers]
    return [labelled[label] for label in sort_names(labelled, edges)]


def _implied(pass_: Pass) -> list[str]:
    """The target's properties up to the last that the pass requires, so that its place is the same on all targets."""
    positions = [TARGET_PROPERTIES.index(name) for name in pass_.requires if name in TARGET_PROPERTIES]
    return list(TARGET_PROPERTIES[: max(positions, default=-1) + 1])


def _with_providers(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with a provider again wherever its property has lapsed and a later step or the writer needs it."""
    providers = _providers(steps)
    known: set[str] = set()

    def run(step: Step) -> Step:
        for pass_ in members(step):
            known.intersection_update(pass_.preserves)
        known.update(name for pass_ in members(step) for name in pass_.establishes)
        return step

    for step in steps:
        required = {name for pass_ in members(step) for name in pass_.requires}
        if "compressed" in _providers([step]):
            required.add("legal")  # legalising afterwards would fold the weights back
        yield from (run(provider) for name, provider in providers.items() if name in required and name not in known)
        yield run(step)
    yield from (run(provider) for name, provider in providers.items() if name not in known)
