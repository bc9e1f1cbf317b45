"""Works out the flags with which a model compiles, and spells the command."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc import api
from irc.inspection.outline import Outline, Vertex
from irc.ir import Error, Gap, Module, OptionError, UnsupportedError

# The values that turn training off, by what people call such inputs.
SWITCHES = {r"train|learning_?phase": "false", r"keep": "1", r"drop": "0"}
_SAMPLE_SHAPES = {"caffe": [1, 3, 224, 224], "onnx": [1, 3, 224, 224]}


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
    if not options.get("outputs") and not outline.is_marked and (predictions := _predictions(outline)):
        options = {**options, "outputs": predictions}
    if not options.get("freeze") and not options.get("inputs") and (switches := dict(_training_switches(outline))):
        found = _attempt(path, format, outline, {**options, "freeze": switches})
        if not isinstance(found.failure, OptionError) or "--freeze" not in str(found.failure):
            return found
    return _attempt(path, format, outline, options)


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
        shapes = {**options.get("input_shapes", {}), named[1]: _SAMPLE_SHAPES.get(format, [1, 224, 224, 3])}
        return Attempt({**options, "input_shapes": shapes}, None, error, f"once {named[1]!r} has its real shape")


def _training_switches(outline: Outline) -> Iterator[tuple[str, str]]:
    for port in outline.inputs:
        for pattern, value in SWITCHES.items():
            fits = port.dtype == "bool" if value == "false" else port.dtype == "float32"
            if fits and not port.shape and re.search(pattern, port.name, re.IGNORECASE):
                yield port.name, value
                break


def _predictions(outline: Outline) -> list[str]:
    """What a training graph compares with its labels, which are taken to be the input that reaches the least."""
    data = [port.name for port in outline.inputs if port.shape]
    if len(data) < 2 or not any(vertex.leftover == "optimiser" for vertex in outline.vertices):
        return []
    order = outline.upstream(port.name for port in outline.outputs)
    labelled = min((_downstream(order, [name]) for name in data), key=len)
    predicted = _downstream(order, data) - labelled - set(data)
    scorers = [vertex for vertex in order if not labelled.isdisjoint(vertex.writes)]
    read = [name for vertex in scorers for name in vertex.reads if name in predicted]
    # A loss reads its logits through reshapes, and an accuracy through an ArgMax.
    for index, name in enumerate(read):
        while (writer := outline.writers[name]).op in ("Reshape", "ArgMax", "Cast") and writer.reads[0] in predicted:
            name = read[index] = writer.reads[0]
    return [name for name in dict.fromkeys(read) if outline.writers[name].op not in ("Shape", "Slice", "ConcatV2")]


def _downstream(order: Sequence[Vertex], tensors: Iterable[str]) -> set[str]:
    """These tensors, and all that is computed from them."""
    reached = set(tensors)
    for vertex in order:
        if not reached.isdisjoint(vertex.reads):
            reached.update(vertex.writes)
    return reached


def _cuts(outline: Outline, gaps: Sequence[Gap], options: Mapping[str, Any]) -> list[dict[str, list[str]]]:
    """The cut before the unsupported nodes and the cut after them, the one that keeps more first."""
    outputs = options.get("outputs") or [port.name for port in outline.outputs]
    inputs = options.get("inputs") or [port.name for port in outline.inputs]
    order, refused = outline.upstream(outputs, inputs), {gap.source for gap in gaps}
    faulty = [name for vertex in order if vertex.name in refused for name in vertex.writes]
    tainted = _downstream(order, faulty)
    fed = _downstream(order, [*faulty, *(outline.aliases.get(name, name) for name in inputs)])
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


def compile_command(path: Path, options: Mapping[str, Any]) -> str:
    """A line for a POSIX shell."""
    words = ["irc", "compile", f"./{path}" if str(path).startswith("-") else str(path)]
    for key in ("format", "weights", "signature", "tags", "inputs", "outputs"):
        if value := options.get(key):
            words += [f"--{key}", ",".join(value) if isinstance(value, list | tuple) else str(value)]
    for name, shape in (options.get("input_shapes") or {}).items():
        words += ["--input-shape", f"{name}={','.join('?' if size is None else str(size) for size in shape)}"]
    for name, value in (options.get("freeze") or {}).items():
        words += ["--freeze", f"{name}={value}"]
    for plugin in options.get("plugins", ()):
        words += ["--plugin", str(plugin)]
    return shlex.join(words)
