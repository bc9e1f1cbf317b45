"""Lowers sorted graphs node by node, and gathers what cannot be lowered."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from irc.formats.onnx.schema import AttributeType
from irc.formats.onnx.tensors import UnknownDTypeError
from irc.frontends.lowering import Unsupported, lowering_node
from irc.frontends.onnx import functions
from irc.frontends.onnx.declarations import declared_rank
from irc.frontends.onnx.foreign import lower_foreign, with_origin
from irc.frontends.onnx.forks import resolve_fork
from irc.frontends.onnx.graph import SortedGraph, Step, sort_function, sort_graph
from irc.frontends.onnx.lowering import KEEPS_STORAGE, LOWERINGS, Fork, SourceNode, Subgraph, plain_attribute
from irc.frontends.onnx.storage import ModelFile, Proto
from irc.ir import Builder, DType, Gap, InferenceError, ModelError, TensorType, Value, listener
from irc.ir.graph import MAX_NESTING

# Each fork lowers the rest of the graph once per branch, so a row of them takes exponential time.
MAX_FORKS = 256
# Standard ops that runtimes have faster kernels for than for their lowerings.
_FUSED = {"Attention", "RMSNormalization", "RotaryEmbedding", "TensorScatter"}


class Blocked(Exception):  # noqa: N818  (no error: the gaps are)
    """A value is missing, because of a gap that is on record."""


@attrs.frozen
class Frame:
    """What surrounds the nodes of one graph or function call."""

    opsets: Mapping[str, int]
    values: ChainMap[str, Value | None] = attrs.Factory(ChainMap)
    """None is a function's input that was left out."""
    attributes: Mapping[str, Proto] = attrs.Factory(dict)
    """Those of the function being called."""
    prefix: str = ""
    """Goes before the names of nodes."""
    expanding: tuple[str, str] | None = None
    """The op and name of the node whose schema supplied these nodes. Users know that one alone."""

    def child(self) -> Frame:
        return attrs.evolve(self, values=self.values.new_child())

    def identify(self, step: Step) -> tuple[str, str]:
        return self.expanding or (step.op, self.prefix + step.name)


class Importer:
    def __init__(self, b: Builder, file: ModelFile) -> None:
        self.b, self.file = b, file
        self.functions = functions.local_functions(file.model)
        self.gaps: dict[Gap, None] = {}
        self.foreign_opsets: dict[str, int] = {}
        self._blocked = Value(TensorType(DType.BOOL, ()))
        self._depth = self._forks = 0

    def lower(self, graph: SortedGraph, frame: Frame, arguments: Mapping[str, Value | None]) -> list[Value]:
        """The graph's outputs. An input that `arguments` lacks is blocked."""
        frame = frame.child()
        frame.values.update({name: arguments.get(name, self._blocked) for name in graph.inputs})
        for name, tensor in graph.initializers.items():
            try:
                with self.b.from_source(listener.lowering(name)):
                    self._bind(frame, [name], [self.file.initializer(self.b, tensor)])
            except UnknownDTypeError as error:
                self.gaps[Gap("initializer", name, str(error))] = None
                frame.values[name] = self._blocked
        return self._lower_steps(graph, frame, 0)

    def _lower_steps(self, graph: SortedGraph, frame: Frame, start: int) -> list[Value]:
        with self._nested():
            for index in range(start, len(graph.steps)):
                step = graph.steps[index]
                try:
                    with self._lowering(step, frame):
                        self._bind(frame, graph.read_outputs(step), self._lower_step(step, graph, frame))
                except Fork as fork:
                    with self._lowering(step, frame):
                        return self._fork(fork, graph, frame, index)
                    raise Blocked from None
        results = [frame.values[name] for name in graph.outputs]
        if self._blocked in results:
            raise Blocked
        if None in results:
            raise Unsupported("an absent optional value cannot be a result")
        return list(filter(None, results))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            raise ModelError(f"subgraphs and function calls may nest at most {MAX_NESTING} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextlib.contextmanager
    def _lowering(self, step: Step, frame: Frame) -> Iterator[None]:
        """Turn what goes wrong with a node into a gap that blocks its outputs, or into an error that names it."""
        op, name = frame.identify(step)
        try:
            with lowering_node(self.b, op, name):
                yield
        except (Blocked, Unsupported, UnknownDTypeError) as error:
            if not isinstance(error, Blocked):
                self.gaps[Gap(op, name, str(error))] = None
            frame.values.update(dict.fromkeys(filter(None, step.outputs), self._blocked))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A file can give any attribute any type and length; no lowering checks them all.
            raise ModelError(f"node {name!r} ({op}) has malformed attributes or inputs: {error}") from error

    def _bind(self, frame: Frame, names: Sequence[str], results: Sequence[Value | None]) -> None:
        for index, name in enumerate(names):
            if name:
                value = results[index] if index < len(results) else None
                if value is None:
                    raise InferenceError(f"it has no output {index}")
                if not frame.expanding:
                    value.name = value.name or name
                frame.values[name] = value

    def _fork(self, fork: Fork, graph: SortedGraph, frame: Frame, index: int) -> list[Value]:
        self._forks += 1
        if self._forks > MAX_FORKS:
            if isinstance(fork.__cause__, ModelError):  # a branch is at fault, and no rank
                raise fork.__cause__ from None
            raise Unsupported(f"ranks depend on run-time values in over {MAX_FORKS} places; try --input-shape")

        def finish(results: Sequence[Value]) -> list[Value]:
            inner = frame.child()
            self._bind(inner, graph.read_outputs(graph.steps[index]), results)
            return self._lower_steps(graph, inner, index + 1)

        return resolve_fork(self.b, fork, finish, [declared_rank(graph.declared.get(name)) for name in graph.outputs])

    def _lower_step(self, step: Step, graph: SortedGraph, frame: Frame) -> Sequence[Value | None]:
        node, opset = step.node, frame.opsets.get(step.domain, 0)
        inputs = [frame.values[name] if name else None for name in step.inputs]
        attributes = _resolved_attributes(node, frame)
        wanted = list(map(bool, graph.read_outputs(step)))
        if self.functions and (function := self.functions.get(functions.call_key(node))):
            caller = attrs.evolve(frame, values=ChainMap(), prefix=f"{frame.prefix}{step.name}/")
            return self._call(function, caller, inputs, attributes, wanted)
        if not step.domain and opset < functions.OLDEST_OPSET:
            functions.check_old_op(node, opset)
        has_body = step.op not in LOWERINGS and functions.has_schema_body(node, opset)
        if step.op not in LOWERINGS and not has_body:
            if not step.domain:
                raise Unsupported("")
            return self._lower_foreign(step, graph, frame, inputs, attributes)
        if self._blocked in inputs:
            for key, subgraph in step.subgraphs.items():  # to report their gaps too
                with contextlib.suppress(Blocked), listener.inside(self.b.sources, key):
                    self.lower(subgraph, frame, {})
            raise Blocked
        if has_body:
            body = functions.schema_body(node, opset, attributes, inputs)
            return self._call(body, attrs.evolve(frame, expanding=frame.identify(step)), inputs, attributes, wanted)
        decoded = {name: self._decode(attribute, step, frame) for name, attribute in attributes.items()}
        results = _apply(self.b, SourceNode(step.op, frame.identify(step)[1], opset, inputs, decoded, wanted))
        if step.op not in _FUSED or frame.expanding or any(x and x.dtype.is_carried for x in inputs):
            return results
        self.foreign_opsets[""] = max(opset, self.foreign_opsets.get("", 0))
        return with_origin(self.b, self.file, step, inputs, attributes, results)

    def _call(
        self,
        function: Proto,
        caller: Frame,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Proto],
        wanted: Sequence[bool],
    ) -> list[Value | None]:
        if len(inputs) > len(function.input):
            raise InferenceError(f"it takes at most {len(function.input)} inputs, not {len(inputs)}")
        outputs = [name if wants else "" for name, wants in zip(function.output, wanted, strict=False)]
        graph = sort_function(function, list(filter(None, outputs)))
        for name in graph.captures:
            if name not in caller.values:
                raise InferenceError(f"its function reads {name!r}, which nothing defines")
        frame = attrs.evolve(
            caller,
            opsets={**caller.opsets, **functions.opsets_of(function)},
            attributes={**{default.name: default for default in function.attribute_proto}, **attributes},
        )
        arguments = dict.fromkeys(graph.inputs) | dict(zip(graph.inputs, inputs, strict=False))
        results = iter(self.lower(graph, frame, arguments))
        return [next(results) if name else None for name in outputs]

    def _decode(self, attribute: Proto, step: Step, frame: Frame) -> Any:
        match attribute.type:
            case AttributeType.TENSOR:
                return self.file.constant(attribute.t)
            case AttributeType.SPARSE_TENSOR:
                return self.file.constant(attribute.sparse_tensor)
            case AttributeType.TYPE_PROTO:
                return None  # only Optional has one, and needs no more than its input
            case AttributeType.GRAPH:
                graph = step.subgraphs.get(attribute.name) or sort_graph(attribute.g)
                ranks = [declared_rank(graph.declared[name]) for name in graph.inputs]
                return Subgraph(functools.partial(self._lower_subgraph, attribute.name, graph, frame), ranks)
        return plain_attribute(attribute)

    def _lower_subgraph(self, key: str, graph: SortedGraph, frame: Frame, arguments: Sequence[Value]) -> list[Value]:
        if len(arguments) != len(graph.inputs):
            raise InferenceError(f"its subgraph takes {len(graph.inputs)} inputs, but is given {len(arguments)}")
        with listener.inside(self.b.sources, key):
            return self.lower(graph, frame, dict(zip(graph.inputs, arguments, strict=True)))

    def _lower_foreign(
        self,
        step: Step,
        graph: SortedGraph,
        frame: Frame,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Proto],
    ) -> list[Value | None]:
        if step.subgraphs:
            raise Unsupported("an op of a foreign domain cannot have subgraphs")
        if self._blocked in inputs:
            raise Unsupported("it is of a foreign domain")
        self.foreign_opsets[step.domain] = frame.opsets.get(step.domain, 1)
        results = iter(lower_foreign(self.b, self.file, graph, step, inputs, attributes))
        return [next(results) if name else None for name in step.outputs]


def _resolved_attributes(node: Proto, frame: Frame) -> dict[str, Proto]:
    """Within a function, an attribute may stand for one of the call, and is absent if that is."""
    return {
        item.name: frame.attributes[item.ref_attr_name] if item.ref_attr_name else item
        for item in node.attribute[:]
        if not item.ref_attr_name or item.ref_attr_name in frame.attributes
    }


def _apply(b: Builder, node: SourceNode) -> Sequence[Value | None]:
    """Run a node's lowering, in float32 where it would compute on bfloat16."""

    def convert(values: Sequence[Value | None], old: DType, new: DType) -> list[Value | None]:
        return [b.cast(value, new) if value and value.dtype == old else value for value in values]

    first = node.optional(0)
    widens = node.op not in KEEPS_STORAGE and any(value and value.dtype == DType.BFLOAT16 for value in node.inputs)
    if widens:
        node = attrs.evolve(node, inputs=convert(node.inputs, DType.BFLOAT16, DType.FLOAT32))
    lowered = LOWERINGS[node.op](b, node)
    results = [lowered] if isinstance(lowered, Value) else lowered
    if widens and first and first.dtype == DType.BFLOAT16:
        return convert(results, DType.FLOAT32, DType.BFLOAT16)
    return results
