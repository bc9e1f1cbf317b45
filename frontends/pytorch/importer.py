"""Lowers a graph node by node, turns writes into new values, and gathers what cannot be lowered."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from irc.formats.pytorch.program import Graph, Node, Variable
from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.dataflow import BIND, Dataflow, View, written_by
from irc.frontends.pytorch.lowering import (
    ASSERTIONS,
    RESHAPES,
    VIEWS,
    SourceNode,
    apply,
    as_value,
    find_lowering,
    functional_op,
    working_dtype,
)
from irc.ir import DType, Gap, InferenceError, ModelError, Value, listener, ops
from irc.ir.sizes import element_count, positions
from irc.runtime.folding import known_array

MAX_VIEW_DEPTH = 256
"""How many views may lie between a tensor that is written and its memory. Each write passes through all of them."""


class Blocked(Exception):  # noqa: N818  (no error: the gaps are)
    """A value is missing, because of a gap that is on record."""


class Importer:
    """Lowers one graph. Its subgraphs get importers of their own, which add to the same `gaps`."""

    def __init__(self, b: FormulaBuilder, dataflow: Dataflow, gaps: dict[Gap, None]) -> None:
        self.b, self.dataflow, self.gaps = b, dataflow, gaps
        self.first_values: dict[Variable, Value] = {}
        """Each variable as it was defined, before any write."""
        self._assertions: list[tuple[Value, str]] = []
        self._withheld: dict[Variable, Gap] = {}
        """What irc does not compute, which is a gap only if something reads it."""
        self._write_counts: collections.Counter[Variable] = collections.Counter()
        self._latest: dict[Variable, tuple[int, Value]] = {}
        """Each tensor's value, and after how many writes to its memory it had that."""

    def define(self, variable: Variable, value: Value) -> None:
        self.first_values[variable] = value
        self._latest[self.dataflow.identity(variable)] = self._write_counts[self.dataflow.root(variable)], value

    def read(self, variable: Variable) -> Value:
        """The present value. A view of memory that has been written since is taken again."""
        variable, writes = self.dataflow.identity(variable), self._write_counts[self.dataflow.root(variable)]
        if gap := self._withheld.get(self.dataflow.root(variable)):
            self.gaps[gap] = None
            raise Blocked
        stale = []
        while variable not in self._latest or self._latest[variable][0] != writes:
            if variable not in self._latest or variable not in self.dataflow.views:
                raise Blocked
            stale.append(variable)
            variable = self.dataflow.views[variable].parent
        value = self._latest[variable][1]
        for variable in reversed(stale):
            value = _conformed(self.b, self._take_view(self.dataflow.views[variable], value), variable)
            self._latest[variable] = writes, value
        return value

    def lower(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            with self._lowering(node):
                self._lower_node(node)

    def results(self, outputs: Sequence[Any]) -> list[Value]:
        """The outputs' last values."""
        return self.asserted([self.read(x) if isinstance(x, Variable) else self.b.const(x) for x in outputs])

    def asserted(self, values: list[Value]) -> list[Value]:
        """The values, of which the first makes the run fail unless the graph's assertions hold."""
        return [*(guarded(self.b, first, self._assertions) for first in values[:1]), *values[1:]]

    @contextlib.contextmanager
    def _lowering(self, node: Node) -> Iterator[None]:
        try:
            with self.b.from_source(listener.lowering(node.name)):
                yield
        except (Blocked, Unsupported, InferenceError) as error:
            # PyTorch has checked the graph, so an op that rejects its operands is a limit of the IR.
            if not isinstance(error, Blocked):
                self.gaps[Gap(node.label, node.name, str(error))] = None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A file can give any argument any type and length; no lowering checks them all.
            raise ModelError(f"node {node.name!r} ({node.label}) has malformed arguments: {error}") from error

    def _lower_node(self, node: Node) -> None:
        if node.op in ASSERTIONS:
            self._assert(node)
            return
        if node.op != BIND and find_lowering(node) is None:
            raise Unsupported("")
        try:
            arguments = self._arguments(node)
        except Blocked:
            for subgraph in node.items(Graph):  # to report their gaps too
                dataflow = Dataflow(subgraph)
                with listener.inside(self.b.sources, subgraph.name):
                    Importer(self.b, dataflow, self.gaps).lower(dataflow.needed(subgraph.outputs)[0])
            raise
        results = [arguments[0][1]] if node.op == BIND else self._apply(node, arguments)
        for index, variable in enumerate(node.results):
            if variable is None or variable in self.dataflow.cuts:
                continue
            result = results[index] if index < len(results) else None
            if result is None and (result := _empty(self.b, variable)) is None:
                self._withheld[variable] = Gap(node.label, node.name, f"its result {index}")
                continue
            value = _conformed(self.b, result, variable)
            if index == 0 and (written := written_by(node)):
                self._write(written, value)
            self.define(variable, value)
        self._forget_statistics(node)

    def _apply(self, node: Node, arguments: Sequence[tuple[str, Any]]) -> list[Any]:
        lowering = find_lowering(node)
        assert lowering is not None
        if node.results and all(variable and 0 in (variable.static_shape or ()) for variable in node.results):
            return [variable and _empty(self.b, variable) for variable in node.results]  # spares each lowering this
        return apply(lowering, SourceNode(self.b, node), arguments)

    def _arguments(self, node: Node, start: int = 0) -> list[tuple[str, Any]]:
        return [(name, self._argument(argument)) for name, argument in node.arguments[start:]]

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self._argument, argument))
        if isinstance(argument, Graph):
            return functools.partial(self._lower_subgraph, argument)
        if not isinstance(argument, Variable):
            return argument
        value = self.read(argument)
        known = known_array(value) if argument.is_scalar else None
        return value if known is None else known.item()

    def _lower_subgraph(self, graph: Graph, *arguments: Any) -> list[Value]:
        dataflow = Dataflow(graph)
        if dataflow.written_roots(dataflow.nodes) & {x for x in graph.inputs if isinstance(x, Variable)}:
            raise Unsupported("its subgraph writes to an argument")
        inner = Importer(self.b, dataflow, self.gaps)
        for variable, argument in zip(graph.inputs, arguments, strict=True):
            if isinstance(variable, Variable):
                inner.define(variable, as_value(self.b, argument, working_dtype(variable.dtype)))
        with listener.inside(self.b.sources, graph.name):
            inner.lower(dataflow.needed(graph.outputs)[0])
        return inner.results(graph.outputs)

    def _assert(self, node: Node) -> None:
        condition, *message = (argument for _, argument in self._arguments(node))
        holds = self.b.reshape(as_value(self.b, condition, DType.BOOL), [])
        if not known_array(holds):
            self._assertions.append((holds, f"node {node.name!r}: {message[0] if message else 'assertion failed'}"))

    def _take_view(self, view: View, parent: Value) -> Any:
        """What the view would be if its parent had this value."""

        def argument(item: Any) -> Any:
            if isinstance(item, list):
                return list(map(argument, item))
            is_parent = isinstance(item, Variable) and self.dataflow.identity(item) is view.parent
            return parent if is_parent else self._argument(item)

        return self._apply(view.node, [(name, argument(item)) for name, item in view.node.arguments])[view.index]

    def _write(self, variable: Variable, value: Value) -> None:
        variable = self.dataflow.identity(variable)
        changed = {variable: value}
        while view := self.dataflow.views.get(variable):
            if len(changed) > MAX_VIEW_DEPTH:
                raise Unsupported(f"it writes through over {MAX_VIEW_DEPTH} views")
            variable, value = view.parent, self._write_through(view, self.read(view.parent), value)
            changed[variable] = value = _conformed(self.b, value, variable)
        self._write_counts[variable] += 1
        self._latest.update({tensor: (self._write_counts[variable], new) for tensor, new in changed.items()})

    def _write_through(self, view: View, parent: Value, value: Value) -> Any:
        b = self.b
        op = functional_op(view.node.op)
        if op in RESHAPES:
            return b.reshape_as(value, parent)
        if write := VIEWS.get(op):
            arguments = [("", parent), ("", value), *self._arguments(view.node, 1)]
            return apply(write, SourceNode(b, view.node), arguments)[0]
        places = self._take_view(view, b.reshape_as(positions(b, element_count(b, parent)), parent))
        if places.dtype != DType.INT64 or value.dtype != parent.dtype:
            raise Unsupported(f"it writes through the result of {view.node.label}")
        flat = b.emit(ops.ScatterElements(0), b.flatten(parent), b.flatten(places), b.flatten(value))
        return b.reshape_as(flat, parent)

    def _forget_statistics(self, node: Node) -> None:
        """A norm in training mode updates its running statistics, which nothing may then read."""
        arguments = dict(node.arguments)
        if arguments.get("training") is True or arguments.get("use_input_stats") is True:
            for name in ("running_mean", "running_var"):
                if isinstance(arguments.get(name), Variable):
                    gap = Gap(node.label, node.name, "it is in training mode; call eval() before exporting")
                    self._withheld[self.dataflow.root(arguments[name])] = gap


def guarded(b: FormulaBuilder, x: Value, conditions: Sequence[tuple[Value, str]]) -> Value:
    """`x` if all the conditions hold. Each guards the next, since on some targets a guard copies what it passes."""
    if not conditions:
        return x
    (holds, message), *later = conditions
    for following, sentence in later:
        holds, message = b.emit(ops.Guard(message), following, holds), sentence
    return b.emit(ops.Guard(message), x, holds)


def _empty(b: FormulaBuilder, declared: Variable) -> Value | None:
    """The tensor, if it has no elements."""
    shape = declared.static_shape or ()
    return b.const(np.zeros(shape, np.bool_)) if 0 in shape else None


def _conformed(b: FormulaBuilder, result: Any, declared: Variable) -> Value:
    """A result with the dtype and all the static sizes that PyTorch declares for it."""
    value = as_value(b, result, working_dtype(declared.dtype))
    if not declared.sizes and value.shape == (1,):  # PyTorch lets a scalar pass for a vector
        return b.squeeze(value, [0])
    pairs = list(zip(value.shape, declared.sizes, strict=False))
    if value.rank != len(declared.sizes) or any(type(own) is type(size) is int and own != size for own, size in pairs):
        sizes = ", ".join(str(size) if isinstance(size, int) else "?" for size in declared.sizes)
        raise Unsupported(f"its arguments give {value.type}, but the file declares the shape [{sizes}]")
    if all(isinstance(own, int) or not isinstance(size, int) for own, size in pairs):
        return value
    return b.reshape(value, [n if isinstance(n, int) else b.size(value, axis) for axis, n in enumerate(declared.sizes)])
