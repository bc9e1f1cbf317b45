"""Finds the model inside a training graph: its data, its predictions, and the inputs that switch training off."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence

from irc import api
from irc.frontends.outline import Endpoint, Outline, Vertex, downstream
from irc.ir import Error, Module, Node, Op, ops
from irc.ir.errors import CompileWarning
from irc.transforms.match import uniform_value

SWITCHES = {r"train|learning_?phase": "false", r"keep": "1", r"drop": "0"}
"""The values that turn training off, by what people call such inputs."""

_SETTINGS = {"bool": ("false", "true"), "float32": ("1", "0")}
_MAX_TRIED_SWITCHES = 8  # each costs three imports
_PIPELINE_END = re.compile(r"QueueDequeue|IteratorGetNext")
_READOUTS = ("Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "Identity")
_SIZE_OPS = ("Shape", "Slice", "ConcatV2")


def pipeline_ends(vertices: Sequence[Vertex]) -> list[str]:
    """The tensors that these vertices take from an input queue or a dataset."""
    ends = [vertex for vertex in vertices if _PIPELINE_END.match(vertex.op)]
    read = {name for vertex in vertices for name in vertex.reads}
    return [name for vertex in ends for name in vertex.writes if name in read]


def predictions(outline: Outline) -> list[str]:
    """What a training graph compares with its labels, or a softmax or the like that it computes from that.

    The labels are taken to be the data that reaches the least.
    """
    updates = [name for vertex in outline.vertices if vertex.leftover == "optimiser" for name in vertex.writes]
    sinks = [port.name for port in outline.outputs]
    forward = [v for v in outline.upstream([*sinks, *updates]) if v.leftover not in ("gradients", "optimiser")]
    ports = outline.among([*outline.inputs, *outline.spare_inputs], forward)
    data = [port.name for port in ports if port.shape] + pipeline_ends(forward)
    if len(data) < 2:  # an input of unknown rank may just as well be a scalar, so it counts only now
        data += [port.name for port in ports if port.shape is None and not _by_name(port)]
    if not updates or len(data) < 2:
        return []
    labelled = min((downstream(forward, [name]) for name in data), key=len)
    predicted = downstream(forward, data) - labelled - set(data)

    def origin(name: str) -> str:
        """A loss reads its logits through reshapes, and an accuracy through an ArgMax."""
        while (writer := outline.writers[name]).op in ("Reshape", "ArgMax", "Cast") and writer.reads[0] in predicted:
            name = writer.reads[0]
        return name

    scorers = [vertex for vertex in forward if not labelled.isdisjoint(vertex.writes)]
    read = dict.fromkeys(origin(name) for vertex in scorers for name in vertex.reads if name in predicted)
    compared = [name for name in read if outline.writers[name].op not in _SIZE_OPS]
    readouts = downstream([vertex for vertex in forward if vertex.op in _READOUTS], compared)
    return [name for name in sinks if name in readouts] or compared


def switches(
    ports: Sequence[Endpoint], load: Callable[[Mapping[str, str]], Module], *, was_trained: bool
) -> dict[str, str]:
    """The values that turn training off. `load` imports the model with some inputs frozen.

    Of an input's two settings, the one wins that leaves less noise and fewer batch statistics. Its name breaks a tie.
    Only in a graph with traces of training does it count that a setting avoids a branch that does not import.
    """
    scalars = [port for port in ports if port.dtype in _SETTINGS and not port.shape]
    frozen: dict[str, str] = {}

    def traces(freeze: Mapping[str, str]) -> float:
        try:
            with warnings.catch_warnings(action="ignore", category=CompileWarning):
                return sum(map(_trains, api.optimize(load(freeze), level=1).walk()))
        except Error:
            return math.inf

    def best_setting(port: Endpoint) -> str | None:
        unfrozen = traces(frozen)
        if not unfrozen or (unfrozen == math.inf and not was_trained):
            return None
        counts = {setting: traces(frozen | {port.name: setting}) for setting in _SETTINGS[str(port.dtype)]}
        better, worse = sorted(counts, key=counts.__getitem__)
        return better if counts[better] < min(counts[worse], unfrozen) else None

    # Flags come first, since one may make a rate needless.
    for index, port in enumerate(sorted(scalars, key=lambda port: port.dtype != "bool")):
        if setting := (index < _MAX_TRIED_SWITCHES and best_setting(port)) or _by_name(port):
            frozen[port.name] = setting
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
