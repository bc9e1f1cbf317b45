"""Finds the model inside a training graph: its data, its predictions, and the inputs that switch training off."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence

from irc import api
from irc.inspection.outline import Endpoint, Outline, Vertex, downstream
from irc.ir import Error, Module, Node, Op, ops
from irc.ir.errors import CompileWarning
from irc.transforms.match import uniform_value

SWITCHES = {r"train|learning_?phase": "false", r"keep": "1", r"drop": "0"}
"""The values that turn training off, by what people call such inputs."""

_SETTINGS = {"bool": ("false", "true"), "float32": ("1", "0")}
_MAX_TRIED_SWITCHES = 8  # each costs two imports
_PIPELINE_END = re.compile(r"QueueDequeue|IteratorGetNext")
_LAYER = re.compile(r"Conv|MatMul")
_SIZE_OPS = ("Shape", "Slice", "ConcatV2")


def pipeline_ends(vertices: Sequence[Vertex]) -> list[str]:
    """The tensors that these vertices take from an input queue or a dataset."""
    ends = [vertex for vertex in vertices if _PIPELINE_END.match(vertex.op)]
    read = {name for vertex in vertices for name in vertex.reads}
    return [name for vertex in ends for name in vertex.writes if name in read]


def predictions(outline: Outline) -> list[str]:
    """What a training graph compares with its labels, or else what it ends in after that, such as a softmax."""
    updates = [name for vertex in outline.vertices if vertex.leftover == "optimiser" for name in vertex.writes]
    sinks = [port.name for port in outline.outputs]
    forward = [v for v in outline.upstream([*sinks, *updates]) if v.leftover not in ("gradients", "optimiser")]
    data = [port.name for port in outline.inputs if port.shape != () and not _by_name(port)] + pipeline_ends(forward)
    if not updates or len(data) < 2:
        return []
    labelled = downstream(forward, _labels(forward, data))
    predicted = downstream(forward, data) - labelled - set(data)

    def origin(name: str) -> str:
        """A loss reads its logits through reshapes, and an accuracy through an ArgMax."""
        while (writer := outline.writers[name]).op in ("Reshape", "ArgMax", "Cast") and writer.reads[0] in predicted:
            name = writer.reads[0]
        return name

    def without_sizes(names: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if outline.writers[name].op not in _SIZE_OPS]

    scorers = [vertex for vertex in forward if not labelled.isdisjoint(vertex.writes)]
    compared = without_sizes([origin(name) for vertex in scorers for name in vertex.reads if name in predicted])
    final = downstream(forward, compared) - labelled
    return without_sizes([name for name in sinks if name in final]) or compared


def _labels(forward: Sequence[Vertex], data: Sequence[str]) -> list[str]:
    """The data that passes through no layer. Where that does not tell them apart, the one that reaches the least."""
    layers = {name for vertex in forward if _LAYER.search(vertex.op) for name in vertex.writes}
    reached = {name: downstream(forward, [name]) for name in data}
    unlayered = [name for name in data if reached[name].isdisjoint(layers)]
    return unlayered if 0 < len(unlayered) < len(data) else [min(data, key=lambda name: len(reached[name]))]


def switches(ports: Sequence[Endpoint], load: Callable[[Mapping[str, str]], Module]) -> dict[str, str]:
    """The values that turn training off. `load` imports the model with some inputs frozen.

    Of an input's two settings, the one wins that leaves less noise and fewer batch statistics. Its name breaks a tie.
    """
    scalars = [port for port in ports if port.dtype in _SETTINGS and not port.shape]
    frozen: dict[str, str] = {}

    def traces(name: str, setting: str) -> float:
        try:
            with warnings.catch_warnings(action="ignore", category=CompileWarning):
                return sum(map(_trains, api.optimize(load(frozen | {name: setting}), level=1).walk()))
        except Error:
            return math.inf

    # Flags come first, since one may make a rate needless.
    for index, port in enumerate(sorted(scalars, key=lambda port: port.dtype != "bool")):
        choice = _by_name(port)
        if index < _MAX_TRIED_SWITCHES:
            counts = {setting: traces(port.name, setting) for setting in _SETTINGS[str(port.dtype)]}
            if len(set(counts.values())) > 1:
                choice = min(counts, key=counts.__getitem__)
        if choice:
            frozen[port.name] = choice
    return frozen


def _by_name(port: Endpoint) -> str | None:
    settings = () if port.shape else _SETTINGS.get(str(port.dtype), ())
    named = (setting for pattern, setting in SWITCHES.items() if re.search(pattern, port.name, re.IGNORECASE))
    return next((setting for setting in named if setting in settings), None)


def _trains(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.LayerNorm | ops.ReduceMean):
        return 0 in node.op.axes
    # A dropout that keeps nothing needs no noise either, but it scales by 1 / 0.
    if isinstance(node.op, ops.Div | ops.Mul):
        return uniform_value(node.operands[1]) == (0 if isinstance(node.op, ops.Div) else math.inf)
    return isinstance(node.op, ops.Random)
