"""Turns declarations into an ordered pipeline."""

from __future__ import annotations

import graphlib
import heapq
import json
import re
import typing
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from irc.ir import OptionError, PassError
from irc.ir.errors import look_up, suggest
from irc.transforms.base import ANALYSES, PASSES, PROPERTIES, TARGET_PROPERTIES, Pass, Property


@attrs.frozen
class Fixpoint:
    """Passes that repeat until none of them changes the module."""

    name: str
    passes: tuple[Pass, ...]
    max_rounds: int = 32
    """Far more than passes that converge need, so that only those that undo each other reach it."""


Step: TypeAlias = Pass | Fixpoint


def members(step: Step) -> tuple[Pass, ...]:
    return step.passes if isinstance(step, Fixpoint) else (step,)


def default_pipeline(level: int = 2) -> list[Step]:
    """Every automatic pass that the `-O` level allows, in an order that their declarations permit."""
    if level not in (0, 1, 2):
        raise OptionError(f"the optimisation level is 0, 1 or 2, not {level!r}")
    chosen = [cls for cls in PASSES.values() if cls.automatic and cls.numerics <= level]
    return order([_instantiate(cls, {}) for cls in chosen])


def order(passes: Sequence[Pass]) -> list[Step]:
    """Gather groups into fixpoints, and sort by `after` and `before`. Otherwise the given order stays."""
    units: dict[str, list[Pass]] = {}
    for pass_ in passes:
        check_declarations(type(pass_))
        units.setdefault(pass_.group or pass_.name, []).append(pass_)
    unit_of = {pass_.name: unit for unit, members in units.items() for pass_ in members} | {u: u for u in units}
    edges = [(earlier, p.name) for p in passes for earlier in p.after]
    edges += [(p.name, later) for p in passes for later in p.before]
    edges = [(a, b) for a, b in edges if a in unit_of and b in unit_of]
    steps: list[Step] = []
    for unit in sort_names(units, [(unit_of[a], unit_of[b]) for a, b in edges if unit_of[a] != unit_of[b]]):
        members = {pass_.name: pass_ for pass_ in units[unit]}
        ordered = tuple(members[name] for name in sort_names(members, [e for e in edges if set(e) <= set(members)]))
        steps += [Fixpoint(unit, ordered)] if ordered[0].group else ordered
    return steps


def sort_names(names: Iterable[str], edges: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each edge's first name comes before its second. Otherwise the given order stays."""
    rank = {name: index for index, name in enumerate(names)}
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(rank, ()))
    for earlier, later in edges:
        sorter.add(later, earlier)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise PassError(f"passes must run before each other in a cycle: {' -> '.join(error.args[1])}") from None
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (rank[name], name))
        _, name = heapq.heappop(ready)
        sorter.done(name)
        yield name


def check_declarations(cls: type[Pass]) -> None:
    """Every name that a pass declares must exist."""
    steps = {*PASSES, *(other.group for other in PASSES.values() if other.group)}
    properties = {*PROPERTIES, *TARGET_PROPERTIES}
    vocabulary: dict[str, Collection[str]] = {"requires": properties, "establishes": properties}
    vocabulary |= {"preserves": {*properties, *ANALYSES}, "after": steps, "before": steps}
    for declaration, known in vocabulary.items():
        if isinstance(names := getattr(cls, declaration), str):
            raise PassError(f"pass {cls.name!r}: {declaration} must be a tuple of names, as in ({names!r},)")
        for name in names:
            if name not in known:
                raise PassError(f"pass {cls.name!r} {declaration} {name!r}, which is unknown{suggest(name, known)}")


def providers(pass_: Pass, chain: tuple[str, ...] = ()) -> list[tuple[Property, Pass]]:
    """The properties that a pass requires, each with its provider, after those that the provider requires."""
    if pass_.name in chain:
        raise PassError(f"passes require each other in a cycle: {' -> '.join((*chain, pass_.name))}")
    check_declarations(type(pass_))
    needed = []
    for required in (PROPERTIES[name] for name in pass_.requires if name in PROPERTIES):
        if required.provider not in PASSES:
            raise PassError(f"property {required.name!r} names the unknown provider {required.provider!r}")
        provider = _instantiate(PASSES[required.provider], {})
        needed += [*providers(provider, (*chain, pass_.name, f"({required.name})")), (required, provider)]
    return needed


def without(steps: Sequence[Step], disabled: Collection[str]) -> list[Step]:
    """The steps less the named passes. A provider still runs where another pass requires its property."""
    for name in disabled:
        look_up("pass", name, PASSES)
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Fixpoint):
            kept.append(attrs.evolve(step, passes=tuple(p for p in step.passes if p.name not in disabled)))
        elif step.name not in disabled:
            kept.append(step)
    return kept


def describe(steps: Sequence[Step]) -> str:
    """The pipeline as `--print-pipeline` shows it."""
    lines = []
    known: set[str] = set()
    for index, step in enumerate(steps):
        indent = ""
        if isinstance(step, Fixpoint) and step in steps[:index]:
            lines.append(f"{step.name}, as above")
            known = set()
            continue
        if isinstance(step, Fixpoint):
            lines.append(f"{step.name}, repeated until nothing changes:")
            indent, known = "  ", set()
        for pass_ in members(step):
            for required, provider in providers(pass_):
                if required.name not in known:
                    lines.append(f"{indent}{provider}  (unless {required.name} holds)")
                    known = known.intersection(provider.preserves) | {required.name}
            provided = [name for name in pass_.establishes if name in TARGET_PROPERTIES]
            lines.append(f"{indent}{pass_}" + (f"  (provides {', '.join(provided)})" if provided else ""))
            known = known.intersection(pass_.preserves).union(pass_.establishes)
    return "\n".join(lines)


def parse_passes(text: str, level: int = 2) -> list[Step]:
    """Read `--passes`: names with options, as in `prune, fold-constants(budget=1024)`, to run in that order.

    A group's name stands for its fixpoint, and `default` for the default pipeline.
    """
    item = r"\s*([\w-]+)\s*(?:\(([^()]*)\))?\s*,?"
    if not re.fullmatch(f"(?>{item})*\\s*", text):
        raise OptionError(f"cannot read the passes {text!r}; write them as in: prune, fold-constants(budget=1024)")
    steps: list[Step] = []
    for name, arguments in re.findall(item, text):
        default = default_pipeline(level)
        shorthands = {"default": default} | {step.name: [step] for step in default if isinstance(step, Fixpoint)}
        if name in shorthands and not arguments:
            steps += shorthands[name]
            continue
        pairs = (argument.partition("=") for argument in arguments.split(",") if argument.strip())
        options = {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}
        steps.append(_instantiate(look_up("pass", name, PASSES), options))
    return steps


def _instantiate(cls: type[Pass], options: dict[str, str]) -> Pass:
    fields = {field.name: field for field in attrs.fields(cls) if field.repr}
    values = {}
    for key, text in options.items():
        if key not in fields:
            raise OptionError(f"pass {cls.name!r} has no option {key!r}{suggest(key, fields)}")
        values[key] = _option_value(text, typing.get_type_hints(cls)[key], f"option {key} of pass {cls.name!r}")
    for field in attrs.fields(cls):
        if field.default is attrs.NOTHING and field.name not in values:
            raise OptionError(f"pass {cls.name!r} needs the option {field.name}")
    return cls(**values)


def _option_value(text: str, annotation: Any, what: str) -> Any:
    if typing.get_origin(annotation) is typing.Literal:
        return look_up(what, text, {str(choice): choice for choice in typing.get_args(annotation)})
    if annotation not in (bool, int, float):
        return text
    try:
        return bool(json.loads(text.lower())) if annotation is bool else annotation(text)
    except ValueError:
        raise OptionError(f"{what} must be {annotation.__name__}, not {text!r}") from None
