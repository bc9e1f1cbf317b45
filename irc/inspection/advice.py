"""Works out the flags with which a model compiles."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc import api
from irc.frontends.base import find_frontend
from irc.frontends.outline import Outline, Vertex, downstream, walk
from irc.inspection import training
from irc.inspection.command import is_spellable
from irc.inspection.history import ImportHistory
from irc.ir import Error, Gap, Module, UnsupportedError
from irc.ir.listener import Place, place_of

_MISSING_SHAPE = re.compile(r"give it.* --input-shape (.+)=|as in --input-shape (.+)=")
_RANKS = (4, 2, 3, 1, 5)
"""To try with dynamic sizes for an input of unknown shape that is no usual image, the most common first."""


@attrs.frozen
class Attempt:
    """The options of `irc.load` that serve best, and what came of them."""

    options: Mapping[str, Any]
    module: Module | None
    failure: Error | None = None
    """Why the whole model does not import. `module` is then a part of it, if anything."""
    note: str = ""
    history: ImportHistory = attrs.Factory(ImportHistory)
    """That of `module`."""
    refused: Sequence[tuple[Place, Gap]] = ()
    """Where the gaps are."""

    @property
    def gaps(self) -> Sequence[Gap]:
        return self.failure.gaps if isinstance(self.failure, UnsupportedError) else ()


def attempt(path: Path, format: str, outline: Outline, options: Mapping[str, Any]) -> Attempt:
    """Import with training switched off, or else the largest part that lies to one side of what is unsupported."""
    if not options.get("outputs") and not outline.is_marked and (predictions := training.predictions(outline)):
        options = {**options, "outputs": predictions}
    if options.get("inputs"):
        return _attempt(path, format, outline, options)
    needed = outline.upstream(options.get("outputs") or [port.name for port in outline.outputs])
    if not options.get("freeze"):
        options = {**options, "freeze": _switches(path, outline, needed, options)}
    return _attempt(path, format, outline, _past_pipeline(outline, needed, options))


def _switches(path: Path, outline: Outline, needed: Sequence[Vertex], options: Mapping[str, Any]) -> dict[str, str]:
    def load(freeze: Mapping[str, str]) -> Module:
        return api.load(path, **_past_pipeline(outline, needed, {**options, "freeze": freeze}))

    ports = outline.among([*outline.inputs, *outline.optional_inputs], needed)
    was_trained = any(vertex.leftover not in ("", "no-ops") for vertex in walk(outline.vertices))
    return training.switches(ports, load, was_trained=was_trained)


def _past_pipeline(outline: Outline, needed: Sequence[Vertex], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options, with what an input queue or a dataset gives as inputs."""
    if not (batches := training.pipeline_ends(needed)):
        return options
    others = [port.name for port in outline.among(outline.inputs, needed) if port.name not in options["freeze"]]
    return {**options, "inputs": [*batches, *others]}


def _attempt(path: Path, format: str, outline: Outline, options: Mapping[str, Any]) -> Attempt:
    whole = _load(path, options)
    if isinstance(whole.failure, UnsupportedError):
        for cut in _cuts(outline, whole.refused, options):
            if (part := _load(path, {**options, **cut})).module:
                note = "for the part that irc supports"
                return attrs.evolve(part, failure=whole.failure, refused=whole.refused, note=note)
    elif whole.failure and (guessed := _guess_shapes(path, format, whole)):
        names = [name for name in guessed["input_shapes"] if name not in options.get("input_shapes", {})]
        return Attempt(guessed, None, whole.failure, f"put in the real shape of {', '.join(map(repr, names))}")
    return whole


def _load(path: Path, options: Mapping[str, Any]) -> Attempt:
    try:
        with ImportHistory() as history:
            return Attempt(options, api.load(path, **options), history=history)
    except Error as error:
        failed = Attempt(options, None, error)
        places = collections.defaultdict[str, list[Place]](list)
        for place, name in history.lowered.items():
            places[name].append(place)
        refused = [(place, gap) for gap in failed.gaps for place in places.get(gap.source) or [place_of(gap.source)]]
        return attrs.evolve(failed, refused=refused)


def _guess_shapes(path: Path, format: str, failed: Attempt) -> Mapping[str, Any] | None:
    """Options with which the model imports, if all that it lacked are shapes and one guess fits them all."""
    for shape in (find_frontend(format).sample_shape, *([None] * rank for rank in _RANKS)):
        tried = failed
        while named := _MISSING_SHAPE.search(str(tried.failure)):
            name, shapes = named[1] or named[2], tried.options.get("input_shapes") or {}
            if name in shapes:
                break
            tried = _load(path, {**tried.options, "input_shapes": {**shapes, name: list(shape)}})
        if tried.module:
            return tried.options
    return None


def _cuts(outline: Outline, gaps: Sequence[tuple[Place, Gap]], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The cut before the unsupported nodes and the cut after them, the one that keeps more first."""
    outputs = options.get("outputs") or [port.name for port in outline.outputs]
    inputs = options.get("inputs") or [port.name for port in outline.inputs]
    order, refused = outline.upstream(outputs, inputs), {place[0] for place, _ in gaps}
    # No cut reaches into a region, so a gap there counts against the node around it.
    holders = [vertex for vertex in order if any(inner.name in refused for inner in walk([vertex]))]
    faulty = [name for vertex in holders for name in vertex.writes]
    tainted = downstream(order, faulty)
    fed = downstream(order, [*faulty, *(outline.aliases.get(name, name) for name in inputs)])
    blocked = [vertex for vertex in order if not tainted.isdisjoint(vertex.writes)]
    last_sound = [name for vertex in blocked for name in vertex.needs if name in fed and name not in tainted]
    last_sound += [name for name in outputs if outline.aliases.get(name, name) not in tainted]
    before = {"outputs": list(dict.fromkeys(last_sound))}

    behind = {name for vertex in outline.upstream(faulty) for name in vertex.writes} & fed
    entries = [name for vertex in outline.upstream(outputs, behind) for name in vertex.needs if name in behind]
    others = [name for name in inputs if outline.aliases.get(name, name) not in behind]
    after = {"inputs": [name for name in dict.fromkeys([*entries, *others]) if name not in options.get("freeze", ())]}

    kept = [(len(outline.upstream(last_sound, inputs)), before), (len(outline.upstream(outputs, behind)), after)]
    cuts = [cut for count, cut in sorted(kept, key=lambda pair: -pair[0]) if count]
    return [cut for cut in cuts if all(is_spellable(name) for names in cut.values() for name in names)]
