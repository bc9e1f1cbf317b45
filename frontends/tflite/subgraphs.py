"""Lowers the operators of subgraphs in order, and follows the values of variables through them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from irc.frontends.lowering import Unsupported, accepts, lowering_node
from irc.frontends.tflite.lowering import LOWERINGS, ON_QUANTIZED, WITH_GAPS, SourceNode
from irc.frontends.tflite.model import Model, Operator, Subgraph, Tensor
from irc.frontends.tflite.quantization import from_real, holds_sums, to_real
from irc.frontends.tflite.refusals import refusal
from irc.frontends.tflite.tensors import has_elements, stored_value
from irc.ir import Builder, Gap, InferenceError, ModelError, Value, checks
from irc.ir.graph import MAX_NESTING

# Subgraphs are inlined where they are called, so calls that nest could make a small file grow exponentially.
MAX_GROWTH = 50
SPARE_OPERATORS = 100_000


class Resource(NamedTuple):
    """The handle of a resource variable."""

    container: str
    name: str


Variable: TypeAlias = Resource | Tensor
Item: TypeAlias = Value | Resource
Scope: TypeAlias = dict[Tensor, Item]


class _BlockedError(Exception):
    """An operator depends on one that was refused."""


class Program:
    """The lowering of one model. Assignments replace a variable's value in `state`, and leave no op behind."""

    def __init__(self, b: Builder, model: Model) -> None:
        self.b, self.model = b, model
        self.state: dict[Variable, Value] = {}
        self.gaps: dict[Operator, Gap] = {}
        self._depth = 0
        self._allowance = MAX_GROWTH * sum(len(graph.operators) for graph in model.subgraphs) + SPARE_OPERATORS

    def run(self, operators: Iterable[Operator], scope: Scope) -> None:
        """Add the operators' outputs to `scope`. Those that depend on a gap are left out."""
        for operator in operators:
            self._spend(1)
            try:
                with lowering_node(self.b, operator.op, operator.name):
                    results = self._lower(operator, scope)
            except Unsupported as reason:
                self.gaps[operator] = Gap(operator.op, operator.name, str(reason))
            except _BlockedError:
                continue
            else:
                for tensor, item in zip(operator.outputs, results, strict=True):
                    if isinstance(item, Value):
                        item.name = item.name or tensor.name
                    if tensor in self.state and isinstance(item, Value):
                        self.state[tensor] = item
                    scope.setdefault(tensor, item)

    def read(self, tensor: Tensor, scope: Scope) -> Item:
        if tensor in self.state:
            return self.state[tensor]
        if tensor not in scope:
            if self.gaps and not tensor.data.size:
                raise _BlockedError
            if not tensor.problem and not has_elements(tensor):
                raise ModelError(f"tensor {tensor.name!r} is read, but is no input or constant, and not yet computed")
            scope[tensor] = stored_value(self.b, tensor)
        return scope[tensor]

    def _spend(self, steps: int) -> None:
        self._allowance -= steps
        if self._allowance < 0:
            raise ModelError(f"inlining the model's subgraphs would make it over {MAX_GROWTH} times as large")

    def _lower(self, operator: Operator, scope: Scope) -> Sequence[Item]:
        if operator.op not in LOWERINGS and operator.op not in STRUCTURAL:
            raise Unsupported(refusal(operator))
        for tensor in (*operator.inputs, *operator.outputs):
            if tensor and tensor.problem:
                raise Unsupported(tensor.problem)
        items = [self.read(tensor, scope) if tensor else None for tensor in operator.inputs]
        while items and items[-1] is None:
            items.pop()
        checks.require(operator.op in WITH_GAPS or None not in items, "omits an input that it needs")
        if operator.op in STRUCTURAL:
            checks.require(accepts(STRUCTURAL[operator.op], 2 + len(items)), f"cannot take {len(items)} inputs")
            results = STRUCTURAL[operator.op](self, operator, *items)
            _check_count(operator, results)
            return results
        return self._apply(operator, [None if item is None else _value(item) for item in items])

    def _apply(self, operator: Operator, values: list[Value | None]) -> list[Value]:
        b, node, lower = self.b, SourceNode(operator), LOWERINGS[operator.op]
        checks.require(accepts(lower, 2 + len(values)), f"cannot take {len(values)} inputs")
        if operator.op not in ON_QUANTIZED:
            values = [
                to_real(b, value, tensor) if value and tensor and not holds_sums(tensor) else value
                for value, tensor in zip(values, operator.inputs, strict=False)
            ]
        result = lower(b, node, *values)
        results = [result] if isinstance(result, Value) else list(result)
        _check_count(operator, results)
        for position, value in node.updates.items():
            variable = operator.inputs[position]
            if variable is None or not variable.is_variable:
                raise InferenceError(f"input {position} must be a variable tensor")
            if variable in self.state:
                self.state[variable] = b.reshape(self._store(value, variable), b.shape(self.state[variable]))
        return list(map(self._store, results, operator.outputs))

    def _store(self, value: Value, tensor: Tensor) -> Value:
        value = from_real(self.b, value, tensor)
        checks.require(value.dtype == tensor.dtype, f"gives {value.dtype}, but {tensor.name!r} is {tensor.type_name}")
        return value

    def call(self, subgraph: Subgraph, arguments: Sequence[Item]) -> list[Item]:
        checks.require(len(arguments) == len(subgraph.inputs), f"its subgraph cannot take {len(arguments)} inputs")
        if self._depth >= MAX_NESTING:
            raise ModelError(f"the model's subgraphs call themselves, or nest over {MAX_NESTING} deep")
        self._spend(len(arguments) + len(subgraph.outputs))
        scope = dict(zip(subgraph.inputs, arguments, strict=True))
        self._depth += 1
        try:
            self.run(subgraph.operators, scope)
        finally:
            self._depth -= 1
        return [self.read(tensor, scope) for tensor in subgraph.outputs]

    def _call_speculatively(
        self, subgraph: Subgraph, arguments: Sequence[Item], state: dict[Variable, Value]
    ) -> tuple[list[Item], dict[Variable, Value]]:
        """The results and the state after code that may not run. The program's own state stays."""
        self._spend(len(state))
        outer, self.state = self.state, dict(state)
        try:
            results = self.call(subgraph, arguments)
            if self.state.keys() != state.keys():
                raise Unsupported("a variable that gets its first value inside control flow")
            return results, self.state
        finally:
            self.state = outer

    def _condition(self, item: Item) -> Value:
        return self.b.reshape(_value(item), [])

    def if_(self, operator: Operator, condition: Item, *arguments: Item) -> Sequence[Item]:
        branches, test = self.model.callees(operator), self._condition(condition)
        if (known := test.const) is not None:
            return self.call(branches[0 if known else 1], arguments)
        before, changed = self.state, set[Variable]()

        def branch(subgraph: Subgraph) -> list[Value]:
            results, after = self._call_speculatively(subgraph, arguments, before)
            changed.update(variable for variable in before if after[variable] is not before[variable])
            _check_count(operator, results)
            return [*map(_value, results), *after.values()]

        results = self.b.if_(test, lambda: branch(branches[0]), lambda: branch(branches[1]))
        return self._take_state(results, changed)

    def while_(self, operator: Operator, *arguments: Item) -> Sequence[Item]:
        """Handles stay outside the loop, and the values of all variables go round it."""
        condition, body = self.model.callees(operator)
        before, changed = self.state, set[Variable]()

        def with_handles(values: Iterator[Value]) -> list[Item]:
            return [item if isinstance(item, Resource) else next(values) for item in arguments]

        def enter(subgraph: Subgraph, carried: Sequence[Value]) -> tuple[list[Item], list[Value], list[Variable]]:
            values = iter(carried)
            items, state = with_handles(values), dict(zip(before, values, strict=True))
            results, after = self._call_speculatively(subgraph, items, state)
            return results, list(after.values()), [key for key in state if after[key] is not state[key]]

        def test(*carried: Value) -> Value:
            results, _, assigned = enter(condition, carried)
            checks.require(len(results) == 1, "its condition must have one output")
            if assigned:
                raise Unsupported("a loop's condition that assigns a variable")
            return self._condition(results[0])

        def step(*carried: Value) -> list[Value]:
            results, state, assigned = enter(body, carried)
            changed.update(assigned)
            checks.require(len(results) == len(arguments), "its body must have as many outputs as inputs")
            pairs = list(zip(arguments, results, strict=True))
            if any(old != new for old, new in pairs if isinstance(old, Resource)):
                raise Unsupported("a loop that exchanges variables")
            values = [*(_value(new) for old, new in pairs if isinstance(old, Value)), *state]
            if any(old.rank != new.rank for old, new in zip(carried, values, strict=True)):
                raise Unsupported("a loop that changes the rank of a tensor")
            return values

        first = [item for item in arguments if isinstance(item, Value)]
        results = self.b.while_([*first, *before.values()], test, step)
        return with_handles(iter(self._take_state(results, changed)))

    def _take_state(self, results: list[Value], changed: set[Variable]) -> list[Value]:
        """The results of control flow, less the values of the variables, which come last."""
        count = len(results) - len(self.state)
        self.state |= {key: value for key, value in zip(self.state, results[count:], strict=True) if key in changed}
        return results[:count]

    def composite(self, operator: Operator, *arguments: Item) -> Sequence[Item]:
        return self.call(self.model.callees(operator)[0], arguments)

    def call_once(self, operator: Operator) -> Sequence[Item]:
        """Its subgraph has run before the model does, to give the variables their first values."""
        return []

    def var_handle(self, operator: Operator) -> Sequence[Item]:
        return [Resource(operator.options["container"], operator.options["shared_name"])]

    def read_variable(self, operator: Operator, handle: Item) -> Sequence[Item]:
        resource = _resource(handle)
        if resource not in self.state:
            raise Unsupported(f"the variable {resource.name!r} is read before it has a value")
        return [self.state[resource]]

    def assign_variable(self, operator: Operator, handle: Item, item: Item) -> Sequence[Item]:
        self.state[_resource(handle)] = _value(item)
        return []


STRUCTURAL: dict[str, Callable[..., Sequence[Item]]] = {
    "ASSIGN_VARIABLE": Program.assign_variable,
    "CALL_ONCE": Program.call_once,
    "IF": Program.if_,
    "READ_VARIABLE": Program.read_variable,
    "STABLEHLO_COMPOSITE": Program.composite,
    "VAR_HANDLE": Program.var_handle,
    "WHILE": Program.while_,
}
"""The operators that concern subgraphs and variables, and not just values."""


def _value(item: Item) -> Value:
    if isinstance(item, Resource):
        raise Unsupported("a variable's handle in place of a tensor")
    return item


def _resource(item: Item) -> Resource:
    if isinstance(item, Value):
        raise Unsupported("a variable that no VAR_HANDLE names")
    return item


def _check_count(operator: Operator, results: Sequence[Item]) -> None:
    checks.require(len(results) == len(operator.outputs), f"gives {len(results)} outputs, not {len(operator.outputs)}")
