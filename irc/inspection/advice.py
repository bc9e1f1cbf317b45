"""Works out the flags with which a model compiles."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc import api
from irc.frontends.base import find_frontend
from irc.frontends.outline import Outline, Vertex, downstream
from irc.inspection import training
from irc.ir import Error, Gap, Module, UnsupportedError


@attrs.frozen
class Attempt:
    """The options of `irc.load` that serve best, and what came of them."""

    options: Mapping[str, Any]
    module: Module | None
    failure: Error | None = None
    """Why the whole model does not import. `module` is then a part of it, if anything."""
    note: str = ""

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

    return training.switches(outline.among([*outline.inputs, *outline.optional_inputs], needed), load)


def _past_pipeline(outline: Outline, needed: Sequence[Vertex], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options, with what an input queue or a dataset gives as inputs."""
    if not (batches := training.pipeline_ends(needed)):
        return options
    others = [port.name for port in outline.among(outline.inputs, needed) if port.name not in options["freeze"]]
    return {**options, "inputs": [*batches, *others]}


def _attempt(path: Path, format: str, outline: Outline, options: Mapping[str, Any]) -> Attempt:
    try:
        return Attempt(options, api.load(path, **options))
    except UnsupportedError as error:
        for cut in _cuts(outline, error.gaps, options):
            narrowed = {**options, **cut}
            with contextlib.suppress(Error):
                return Attempt(narrowed, api.load(path, **narrowed), error, "for the part that irc supports")
        return Attempt(options, None, error)
    except Error as error:
        named = re.search(r"--input-shape (.+)=", str(error))
        if not named:
            return Attempt(options, None, error)
        shapes = {**options.get("input_shapes", {}), named[1]: list(find_frontend(format).sample_shape)}
        return Attempt({**options, "input_shapes": shapes}, None, error, f"once {named[1]!r} has its real shape")


def _cuts(outline: Outline, gaps: Sequence[Gap], options: Mapping[str, Any]) -> list[dict[str, list[str]]]:
    """The cut before the unsupported nodes and the cut after them, the one that keeps more first."""
    outputs = options.get("outputs") or [port.name for port in outline.outputs]
    inputs = options.get("inputs") or [port.name for port in outline.inputs]
    order, refused = outline.upstream(outputs, inputs), {gap.source for gap in gaps}
    faulty = [name for vertex in order if vertex.name in refused for name in vertex.writes]
    tainted = downstream(order, faulty)
    fed = downstream(order, [*faulty, *(outline.aliases.get(name, name) for name in inputs)])
    blocked = [vertex for vertex in order if not tainted.isdisjoint(vertex.writes)]
    last_sound = [name for vertex in blocked for name in vertex.reads if name in fed and name not in tainted]
    last_sound += [name for name in outputs if outline.aliases.get(name, name) not in tainted]
    before = {"outputs": list(dict.fromkeys(last_sound))}

    behind = {name for vertex in outline.upstream(faulty) for name in vertex.writes} & fed
    entries = [name for vertex in outline.upstream(outputs, behind) for name in vertex.reads if name in behind]
    others = [name for name in inputs if outline.aliases.get(name, name) not in behind]
    after = {"inputs": [name for name in dict.fromkeys([*entries, *others]) if name not in options.get("freeze", ())]}

    kept = [(len(outline.upstream(last_sound, inputs)), before), (len(outline.upstream(outputs, behind)), after)]
    return [cut for count, cut in sorted(kept, key=lambda pair: -pair[0]) if count]
