"""Eager PyTorch, one node at a time.

`torch.export.load` would unpickle parts of the archive, and evaluate its formulas and guards as Python. So irc reads
the file, and calls only the ops that it can lower too.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from irc.formats.pytorch.archive import Archive
from irc.formats.pytorch.program import Graph, Node, Setting, Variable
from irc.frontends.oracle import Feeds, Probe, Source
from irc.frontends.pytorch.dataflow import BIND, Dataflow
from irc.frontends.pytorch.lowering import find_lowering
from irc.frontends.pytorch.request import Request, declared_shape, port_dtype
from irc.ir import DType, ExecutionError

_MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
Values = dict[Variable, Any]


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    request = Request(Archive.open(source.path), source.options)
    given = {request.variables[name]: array for name, array in feeds.items()}
    for name in source.options.freeze:
        variable = request.variables[name]
        shape = source.options.input_shapes.get(name, declared_shape(variable))
        given[variable] = source.frozen(name, port_dtype(variable).numpy, shape)
    finals = {probe: request.final[probe.tensor] for probe in probes if probe.tensor in request.final}
    inner = {
        probe: request.variables[probe.tensor]
        for probe in probes
        if probe not in finals and probe.tensor in request.variables
    }
    nodes, read = request.dataflow.needed(finals.values(), inner.values(), with_assertions=False)
    given |= {x: request.stored_array(x) for x in request.program.stored if x in read and x not in given}
    values = {variable: _tensor(array, variable) for variable, array in given.items()}

    wanted = set(inner.values())
    first_values = {x: _array(value) for x, value in values.items() if x in wanted}
    with torch.no_grad():
        for node in nodes:
            results = {x: value for x, value in _run_node(node, values).items() if x not in given}
            first_values |= {x: _array(value) for x, value in results.items() if x in wanted}  # before any write
            values |= results
    found = {probe: _array(_argument(output, values)) for probe, output in finals.items()}
    return found | {probe: first_values[x] for probe, x in inner.items() if x in first_values}


def _dtype(dtype: DType | None) -> Any:
    return getattr(torch, str(dtype).replace("float8", "float8_"))


def _tensor(array: Any, variable: Variable) -> Any:
    return np.asarray(array).item() if variable.is_scalar else torch.tensor(np.array(array)).to(_dtype(variable.dtype))


def _array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    return (value.float() if value.dtype == torch.bfloat16 else value).resolve_conj().resolve_neg().numpy().copy()


def _argument(argument: Any, values: Values) -> Any:
    match argument:
        case list():
            return [_argument(item, values) for item in argument]
        case Variable():
            return values[argument]
        case DType():
            return _dtype(argument)
        case Graph():
            return lambda *inputs: _run_graph(argument, inputs)
        case Setting("device"):
            return torch.device("cpu")
        case Setting("layout"):
            return torch.strided
        case Setting("memory_format", code):
            return getattr(torch, _MEMORY_FORMATS[code])
    return argument


def _run_graph(graph: Graph, inputs: Sequence[Any]) -> list[Any]:
    values = {x: value for x, value in zip(graph.inputs, inputs, strict=True) if isinstance(x, Variable)}
    for node in Dataflow(graph).needed(graph.outputs, with_assertions=False)[0]:
        values |= _run_node(node, values)
    return [_argument(output, values) for output in graph.outputs]


def _run_node(node: Node, values: Values) -> Values:
    if node.op != BIND and find_lowering(node) is None:
        raise ExecutionError(f"irc does not run {node.label}")
    arguments = [(name, _argument(argument, values)) for name, argument in node.arguments]
    namespace, _, name = node.op.rpartition("::")
    if namespace in ("python", "higher_order"):
        function = _CONTROL.get(name) or next(getattr(x, name) for x in (operator, math, torch) if hasattr(x, name))
        outcome = function(*(argument for _, argument in arguments))
    else:
        op = getattr(getattr(getattr(torch.ops, namespace or "aten"), name), node.overload)
        outcome = op(**dict(arguments))
    results = outcome if isinstance(outcome, list | tuple) else [outcome]
    return {variable: result for variable, result in zip(node.results, results, strict=False) if variable}


def _while_loop(test: Callable[..., Any], body: Callable[..., Any], state: Sequence[Any], fixed: Sequence[Any]) -> Any:
    while test(*state, *fixed)[0]:
        state = body(*state, *fixed)
    return state


def _scan(body: Callable[..., Any], state: Sequence[Any], scanned: Sequence[Any], fixed: Sequence[Any]) -> list[Any]:
    rows = []
    for items in zip(*scanned, strict=True):
        results = body(*state, *items, *fixed)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    return [*state, *map(torch.stack, zip(*rows, strict=True))]


_CONTROL: dict[str, Callable[..., Any]] = {
    "bind": lambda value: value,
    "round": round,
    "cond": lambda test, then, otherwise, operands: (then if test else otherwise)(*operands),
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda body, mapped, fixed: _scan(body, [], mapped, fixed),
}
