"""Walks the graph and turns each node into steps."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from irc.backends.numpy.schedule import (
    Argument,
    Body,
    Branch,
    Call,
    Derived,
    Loop,
    Namer,
    Schedule,
    Size,
    Step,
    Variable,
    Weight,
    follows_from,
    variables_in,
)
from irc.ir import Array, Block, Dim, Module, Node, Op, TensorType, Trait, Type, Value, dims, ops
from irc.ir.constant import compact, is_huge_broadcast
from irc.runtime.registry import Kernel, find_kernel

Lowering: TypeAlias = Callable[["Scheduler", Node[Any]], Argument | None]
"""Adds the steps of a node with one result and returns that result, or None to leave it to the op's kernel."""
LoweringT = TypeVar("LoweringT", bound=Lowering)

_LOWERINGS: dict[type[Op], list[Lowering]] = {}
_UNPACKING = (ops.Cast, ops.Dequantize, ops.Transpose, ops.Reshaping)
_RESERVED = ("np", "k", "w", "b", "live", "sizes", "min", "max")


def lowering(*op_classes: type[Op]) -> Callable[[LoweringT], LoweringT]:
    """Register a faster or plainer way to run these ops than calling their kernel."""

    def add(function: LoweringT) -> LoweringT:
        for op_class in op_classes:
            _LOWERINGS.setdefault(op_class, []).append(function)
        return function

    return add


def name_hint(value: Value) -> str:
    if value.name or not value.node:
        return value.name
    return value.node.sources[-1] if value.node.sources else value.node.op.name


def _without_subnormals(array: Array) -> Array:
    smallest = np.finfo(array.dtype).tiny
    chunks = np.nditer(compact(array), ["external_loop", "buffered", "zerosize_ok"], buffersize=2**16)
    if not any(((np.abs(chunk) < smallest) & np.not_equal(chunk, 0)).any() for chunk in chunks):
        return array
    return np.broadcast_to(
        np.where(np.abs(stored := compact(array)) < smallest, array.dtype.type(0), stored), array.shape
    )


def is_accumulator(state: Value, loop: Node[Op] | None) -> bool:
    """Whether a loop only scatters into this state. It then works on its own copy, in place and in linear time."""
    if not loop or not isinstance(loop.op, ops.While) or len(state.uses) != 1 or state not in loop.regions[1].arguments:
        return False
    (test, body), (scatter,) = loop.regions, state.users
    index = body.arguments.index(state)
    if not isinstance(scatter.op, ops.ScatterND) or scatter.operands[0] is not state or test.arguments[index].uses:
        return False
    return scatter.block is body and list(scatter.result.uses) == [(body.terminator, index)]


def build_schedule(module: Module, reassociate: bool) -> Schedule:
    s = Scheduler(reassociate)
    inputs = [s.define(value, name) for name, value in module.inputs.items()]
    for variable, value in zip(inputs, module.body.arguments, strict=True):
        for axis, size in enumerate(value.shape if isinstance(value.type, TensorType) else ()):
            if (name := dims.symbol_name(size)) is not None and name not in s.symbols:
                s.symbols[name] = s.call("{}.shape[{}]", variable, axis, type_=None, name=name)
    body = s.lower_block(module.body, s.steps)
    defaults = {name: Weight(name, functools.partial(np.asarray, array)) for name, array in module.defaults.items()}
    return Schedule(inputs, body, s.symbols, defaults)


class Scheduler:
    """The state that lowerings work on."""

    def __init__(self, reassociate: bool) -> None:
        self.reassociate = reassociate
        """Whether an algorithm may be used that rounds differently from the plain one."""
        self.steps: list[Step] = []
        self.symbols: dict[str, Variable] = {}
        self._bound: dict[Value, Argument] = {}
        self._variable_names = Namer(*_RESERVED)
        self._postponed: dict[Node[Op], Callable[[], Argument] | None] = {}
        self._sources: tuple[str, ...] = ()
        self._flushed: dict[Weight, Weight] = {}

    def __getitem__(self, value: Value) -> Argument:
        return self._bound[value]

    def define(self, value: Value, hint: str = "") -> Variable:
        variable = self._bound[value] = Variable(self._variable_names.fresh(hint or name_hint(value)), value.type)
        return variable

    def is_fixed(self, value: Value) -> bool:
        """Whether the value is a non-empty array of weights that may be rearranged ahead of the run."""
        if value.const is not None and is_huge_broadcast(value.const):
            return False
        return isinstance(self[value], Weight | Derived) and all(value.static_shape or [0])

    def multiplier(self, weights: Argument) -> Argument:
        """A layer's weights without subnormals. Weight decay leaves many, and multiplying by them is very slow."""
        if not self.reassociate or not isinstance(weights, Weight):
            return weights
        return self._flushed.setdefault(weights, Weight(weights.hint, lambda: _without_subnormals(weights.make())))

    def sizes(self, shape: Sequence[Dim]) -> tuple[Argument, ...] | None:
        """The sizes as arguments, if they follow from those of the inputs."""
        if not follows_from(shape, self.symbols):
            return None
        return tuple(size if isinstance(size, int) else Size(size, self.symbols) for size in shape)

    def call(
        self, function: Kernel | str, *arguments: Argument, type_: Type | None, name: str = "", **details: Any
    ) -> Variable:
        """Add a call with one result. `details` are further fields of `Call`."""
        result = Variable(self._variable_names.fresh(name), type_)
        step = Call(function=function, arguments=arguments, results=[result], takes_out=_takes_out(function), **details)
        self.steps.append(step)
        return result

    def compute(self, value: Value, function: Kernel | str, *arguments: Argument, **details: Any) -> Variable:
        """Add a call whose result has the type and name of `value`."""
        hint = name_hint(value)
        return self.call(function, *arguments, type_=value.type, name=hint, comment=self._comment([value]), **details)

    def is_absorbed(self, node: Node[Op]) -> bool:
        return node in self._postponed

    def absorb(self, chain: Sequence[Node[Op]], emit: Callable[[], Argument]) -> None:
        """Run a chain of nodes as one: `emit` is called at the last, where all their operands are ready."""

        def emit_with_sources() -> Argument:
            self._sources = tuple(dict.fromkeys(source for node in chain for source in node.sources))
            return emit()

        self._postponed.update(dict.fromkeys(chain))
        self._postponed[chain[-1]] = emit_with_sources

    def lower_block(self, block: Block, steps: list[Step]) -> Body:
        outer, self.steps = self.steps, steps
        for node in block:
            self._sources = node.sources
            if node not in self._postponed:
                self._lower(node)
            if emit := self._postponed.get(node):
                self._bound[node.result] = emit()
        self.steps = outer
        return _without_dead_steps(Body(steps, [self[value] for value in block.results]))

    def _lower(self, node: Node[Op]) -> None:
        op = node.op
        if isinstance(op, ops.Constant):
            self._bound[node.result] = Weight(name_hint(node.result), lambda: op.value)
            return
        if isinstance(op, _UNPACKING) and self._unpacks_weights(node) and (kernel := find_kernel(op)):
            operands = [self[value] for value in node.operands]
            self._bound[node.result] = Derived(name_hint(node.result), kernel, operands, op.attributes())
            return
        for special in _LOWERINGS.get(type(op), ()):
            if (result := special(self, node)) is not None:
                self._bound[node.result] = result
            if result is not None or node in self._postponed:
                return
        operands, comment = [self[value] for value in node.operands], self._comment(node.results)
        results = [self.define(value) for value in node.results]
        if not node.regions:
            self.steps.append(self._kernel_call(node, operands, results, comment))
            return
        for region in node.regions:
            self._bound.update(zip(region.arguments, results, strict=False))
        bodies = self.lower_block(node.regions[0], []), self.lower_block(node.regions[1], [])
        if isinstance(op, ops.If):
            self.steps.append(Branch(condition=operands[0], bodies=bodies, results=results, comment=comment))
        else:
            for index, value in enumerate(node.operands):
                if is_accumulator(node.regions[1].arguments[index], node):
                    operands[index] = self.compute(value, 'np.array({}, order="C")', operands[index])
            self.steps.append(Loop(initial=operands, bodies=bodies, results=results, comment=comment))

    def _unpacks_weights(self, node: Node[Op]) -> bool:
        sources = [self[value] for value in node.operands]
        shallow = all(isinstance(x, Weight) or (isinstance(x, Derived) and x.depth < 6) for x in sources)
        return shallow and not any(
            value.const is not None and is_huge_broadcast(value.const) for value in node.operands
        )

    def _kernel_call(self, node: Node[Op], operands: list[Argument], results: list[Variable], comment: str) -> Call:
        kernel = find_kernel(node.op)
        assert kernel  # the backend refuses ops without one
        takes_out = len(results) == 1 and _takes_out(kernel)
        elementwise = takes_out and Trait.ELEMENTWISE in node.op.traits
        call = Call(
            function=kernel, arguments=operands, keywords=node.op.attributes(), results=results, comment=comment
        )
        call.takes_out, call.elementwise, call.strided_out = takes_out, elementwise, elementwise
        return call

    def _comment(self, values: Sequence[Value]) -> str:
        types = ", ".join(str(value.type) for value in values[:4])
        named = dict.fromkeys((*self._sources[:1], *self._sources[-1:]))
        return f"{' .. '.join(named)}: {types}" if named else types


@functools.cache
def _takes_out(function: Kernel | str) -> bool:
    if isinstance(function, str):
        return False
    return isinstance(function, np.ufunc) or function is np.dot or "out" in inspect.signature(function).parameters


def _without_dead_steps(body: Body) -> Body:
    """Lowerings that read sizes from the types leave the graph's own shape arithmetic unused."""
    needed, kept = set(variables_in(body.results)), []
    for step in reversed(body.steps):
        if not needed.isdisjoint(step.results):
            needed.update(step.reads())
            kept.append(step)
    return Body(kept[::-1], body.results)
