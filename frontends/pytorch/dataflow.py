"""Works out which tensors of a graph share memory, and which nodes its outputs need.

By default an exported graph is not functional: `x[0] = 1` is a `select`, then a `copy_` whose result nobody reads.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import attrs

from irc.formats.pytorch.program import Graph, Node, Variable
from irc.frontends.pytorch.lowering import ASSERTIONS, VIEWS, find_lowering, functional_op
from irc.ir import ModelError

BIND = "python::bind"
"""Not PyTorch's: gives a second name to an argument or result of an inlined graph."""

_WRAPPERS = ("higher_order::wrap_with_set_grad_enabled", "higher_order::wrap_with_autocast")
# These give their argument itself where they can, and otherwise a copy.
_COPY_AT_NEED = {"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "type_as"}
_WITH_TARGETS = re.compile(r"out|values|dim_max|dim_min")  # overloads that take several `out` tensors
DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}


@attrs.frozen
class View:
    """A variable is result `index` of `node`, and shares the memory of `parent`."""

    parent: Variable
    node: Node
    index: int


class Dataflow:
    """The nodes of a graph, with wrapped graphs inlined. Variables in `cuts` are given from outside."""

    def __init__(self, graph: Graph, cuts: Collection[Variable] = ()) -> None:
        self.nodes = list(_without_layout_assertions(_inlined(graph)))
        self.cuts = cuts
        self.views: dict[Variable, View] = {}
        self._same: dict[Variable, Variable] = {}
        self._roots: dict[Variable, Variable] = {}
        for node in self.nodes:
            self._note_sharing(node)

    def _note_sharing(self, node: Node) -> None:
        written = written_by(node)
        for index, result in enumerate(node.results):
            source = written or _shared_argument(node, index)
            if result is None or result in self.cuts or not isinstance(source, Variable) or source.is_scalar:
                continue
            if (written and index == 0) or node.op == BIND:
                self._same[result] = self.identity(source)
            elif _is_view(node, source, result):
                self.views[result] = View(self.identity(source), node, index)
                self._roots[result] = self.root(source)

    def identity(self, variable: Variable) -> Variable:
        """The first name of the same tensor. The result of `x.add_(1)` is `x`."""
        return self._same.get(variable, variable)

    def root(self, variable: Variable) -> Variable:
        """The tensor that owns the memory."""
        return self._roots.get(self.identity(variable), self.identity(variable))

    def written_roots(self, nodes: Iterable[Node]) -> set[Variable]:
        return {self.root(variable) for node in nodes if (variable := written_by(node))}

    def needed(
        self, outputs: Iterable[Any], inner: Iterable[Variable] = (), with_assertions: bool = True
    ) -> tuple[list[Node], set[Variable]]:
        """The nodes that these depend on, directly or through memory, and all the variables that they read.

        Outputs are wanted as they are in the end, and `inner` variables as they are defined.
        """
        read = {output for output in outputs if isinstance(output, Variable)}
        roots = set(map(self.root, read))
        read.update(inner)
        nodes = []
        for node in reversed(self.nodes):
            is_read = any(result in read and result not in self.cuts for result in node.results)
            writes = any(self.root(variable) in roots for variable in _perhaps_written_by(node))
            if is_read or writes or (with_assertions and node.op in ASSERTIONS):
                nodes.append(node)
                read.update(node.items(Variable))
                roots.update(map(self.root, node.items(Variable)))
        return nodes[::-1], read


def written_by(node: Node) -> Variable | None:
    """The tensor whose elements an op changes. `unsqueeze_` and its like change only a shape."""
    op = functional_op(node.op)
    is_in_place = op != node.op and (op not in VIEWS or op in DROPOUTS)
    target = node.arguments[0][1] if is_in_place and node.arguments else dict(node.arguments).get("out")
    return target if isinstance(target, Variable) else None


def _perhaps_written_by(node: Node) -> Iterable[Variable]:
    """An archive does not say what an op writes to. Where a name cannot tell, the node must not be dropped unseen."""
    if written := written_by(node):
        return [written]
    is_foreign = "::" in node.op and node.op != BIND and find_lowering(node) is None
    has_targets = node.op.startswith("_foreach") or _WITH_TARGETS.search(node.overload)
    return node.items(Variable) if is_foreign or has_targets else ()


def _inlined(graph: Graph) -> Iterator[Node]:
    """`torch.no_grad` and `torch.autocast` wrap a graph. What they do shows in its declared types."""
    for node in graph.nodes:
        if node.op not in _WRAPPERS:
            yield node
            continue
        body = next(node.items(Graph), None)
        arguments = [argument for _, argument in node.arguments]
        operands = arguments[arguments.index(body) + 1 :] if body in arguments else []
        if body is None or len(operands) != len(body.inputs) or len(node.results) > len(body.outputs):
            raise ModelError(f"node {node.name!r} ({node.label}) does not fit the graph that it wraps")
        yield from _bindings(node, operands, body.inputs)
        yield from _inlined(body)
        yield from _bindings(node, body.outputs, node.results)


def _without_layout_assertions(nodes: Iterable[Node]) -> Iterator[Node]:
    """A slice whose start depends on data comes with assertions on its offset in memory, which the IR lacks."""
    about_layout: set[Variable] = set()
    for node in nodes:
        is_about_layout = node.op == "sym_storage_offset" or not about_layout.isdisjoint(node.items(Variable))
        if is_about_layout:
            about_layout.update(result for result in node.results if result and result.is_scalar)
        if not (is_about_layout and node.op in ASSERTIONS):
            yield node


def _bindings(node: Node, values: Sequence[Any], names: Sequence[Any]) -> Iterator[Node]:
    for value, name in zip(values, names, strict=False):
        if isinstance(name, Variable):
            yield Node(node.name, BIND, "", [("self", value)], [name])


def _shared_argument(node: Node, index: int) -> Any:
    """The argument whose memory a result may share: the first, or of a list the one at the same place."""
    arguments = [argument for _, argument in node.arguments if not isinstance(argument, str)]
    first = arguments[0] if arguments else None
    return next(iter(first[index:]), None) if isinstance(first, list) else first


def _is_view(node: Node, source: Variable, result: Variable) -> bool:
    op, arguments = functional_op(node.op), dict(node.arguments)
    if op in DROPOUTS:
        return not arguments.get("train") or arguments.get("p") == 0
    if op == "sum_to_size":
        return source.sizes == result.sizes
    if op in _COPY_AT_NEED:
        return not arguments.get("copy") and source.dtype == result.dtype and source.runs == result.runs
    if op == "einsum":  # a view where it only permutes, or takes a diagonal
        inputs, arrow, output = str(arguments.get("equation")).partition("->")
        labels = [label for label in inputs if label.isalpha()]
        keeps_all = set(labels) <= set(output) if arrow else len(set(labels)) == len(labels)
        return "," not in inputs and keeps_all and (not arrow or ("." in inputs) == ("." in output))
    return op in VIEWS
