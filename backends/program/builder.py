"""Walks a graph and has a kernel library's emitters turn each node into steps."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from irc.backends.program.fusion import Group
from irc.backends.program.names import Namer, name_hint
from irc.backends.program.state import is_storage
from irc.backends.program.steps import Alloc, Step
from irc.backends.program.table import Emitter, KernelTable
from irc.backends.program.views import Buffer, BufferKind, Recipe, View
from irc.backends.program.weights import UNPACKING, flush_subnormals, has_subnormals, is_made_at_load, is_weight
from irc.ir import Array, Dim, DType, Node, Op, TensorType, Value, dims, ops
from irc.ir.types import Shape
from irc.runtime.registry import find_kernel

# The printed forms of a program use these.
_RESERVED = ("np", "k", "w", "b", "live", "sizes", "native", *dims.FUNCTIONS)


@attrs.define
class Weights:
    """The weights of the programs that go into one file, each made once."""

    namer: Namer = attrs.Factory(lambda: Namer(*_RESERVED))
    made: dict[Hashable, View] = attrs.Factory(dict)
    """By the constant that each holds, or by its recipe."""

    def add(self, key: Hashable, hint: str, dtype: DType, shape: Shape | None, source: Array | Recipe) -> View:
        if key not in self.made:
            self.made[key] = Buffer(self.namer.fresh(hint, "c"), "weight", dtype, shape, source).whole
        return self.made[key]

    def derive(
        self,
        hint: str,
        function: Callable[..., Array],
        *arguments: Any,
        dtype: DType = DType.FLOAT32,
        shape: Shape | None = None,
        at_load: bool = False,
    ) -> View:
        """`function(*arguments)`, where each view is a whole weight. It is made at load if one of them is."""
        at_load = at_load or any(is_made_at_load(x.buffer) for x in arguments if isinstance(x, View))
        return self.add((function, arguments), hint, dtype, shape, Recipe(function, arguments, at_load=at_load))

    def of(self, value: Value) -> View:
        """A constant, or a value for which `is_weight` holds."""
        node = value.node
        assert node
        if isinstance(node.op, ops.Constant):
            return self.add(value, name_hint(value), value.dtype, value.shape, node.op.value)
        function = find_kernel(node.op)
        assert function
        recipe = Recipe(function, tuple(map(self.of, node.operands)), node.op.attributes(), at_load=True)
        return self.add(value, name_hint(value), value.dtype, value.shape, recipe)


class ProgramBuilder:
    """The state that emitters work on. A kernel library derives its own, with the table of its emitters."""

    table: ClassVar[KernelTable]

    def __init__(self, weights: Weights | None = None, *, reassociate: bool = False) -> None:
        self.reassociate = reassociate
        """Whether an algorithm may be used that rounds differently from the plain one."""
        self.weights = weights or Weights()
        self.steps: list[Step] = []
        self.comment = ""
        """That of the nodes at hand, which their steps get."""
        self._names = Namer(*_RESERVED)
        self._bound: dict[Value, View] = {}
        self._symbols: ChainMap[str, Dim] = ChainMap()

    def __getitem__(self, value: Value) -> View:
        return self._bound[value] if value in self._bound else self.weights.of(value)

    def has(self, value: Value) -> bool:
        """Whether this program can read a value that it is not handed, such as one behind an operand."""
        return value in self._bound or is_weight(value)

    def bind(self, value: Value, view: View) -> None:
        self._bound[value] = view

    def add(self, step: Step) -> None:
        step.comment = step.comment or self.comment
        self.steps.append(step)

    def buffer(self, kind: BufferKind, dtype: DType, shape: Sequence[Dim] | None, hint: str) -> Buffer:
        return Buffer(self._names.fresh(hint), kind, dtype, None if shape is None else tuple(shape))

    def alloc(self, dtype: DType, shape: Sequence[Dim], hint: str) -> View:
        buffer = self.buffer("temp", dtype, shape, hint)
        self.add(Alloc(buffer))
        return buffer.whole

    def symbol(self, hint: str) -> Dim:
        return dims.symbol(self._names.fresh(hint, "n"))

    def size(self, dim: Dim | None) -> Dim | None:
        """A size of the graph in the program's symbols, if all of its own have a value here."""
        if dim is None or isinstance(dim, int):
            return dim
        try:
            return dims.substitute(dim, {name: self._symbols[name] for name in dims.symbols(dim)})
        except (KeyError, ZeroDivisionError):
            return None

    def multiplier(self, weights: View) -> View:
        """A layer's weights without subnormals. Weight decay leaves many, and multiplying by them is very slow."""
        buffer = weights.buffer
        if not self.reassociate or not isinstance(buffer.source, np.ndarray) or not weights.is_whole:
            return weights
        if (buffer, flush_subnormals) not in self.weights.made and not has_subnormals(buffer.source):
            self.weights.made[buffer, flush_subnormals] = weights
        recipe = Recipe(flush_subnormals, (weights,))
        return self.weights.add((buffer, flush_subnormals), buffer.name, buffer.dtype, buffer.shape, recipe)

    def declare_input(self, value: Value, name: str) -> Buffer:
        """An input, with a symbol for each dynamic size."""
        shape = None
        if isinstance(value.type, TensorType):
            shape = []
            for size in value.shape:
                symbol_name = dims.symbol_name(size)
                if symbol_name is not None and symbol_name not in self._symbols:
                    self._symbols[symbol_name] = self.symbol(symbol_name)
                is_plain = isinstance(size, int) or symbol_name is not None
                shape.append(self.size(size) or 0 if is_plain else self.symbol("n"))
        buffer = self.buffer("state" if is_storage(value) else "input", value.dtype, shape, name)
        self.bind(value, buffer.whole)
        return buffer

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[Step]]:
        """Collects the steps of a region. What is learned about sizes there does not hold outside."""
        outer = self.steps, self._symbols, self.comment
        self.steps, self._symbols = [], self._symbols.new_child()
        try:
            yield self.steps
        finally:
            self.steps, self._symbols, self.comment = outer

    def lower(self, nodes: Sequence[Node[Op]]) -> None:
        """Add the steps of these nodes, which are of one block and in its order."""
        free = set(nodes)
        postponed: dict[Node[Op], tuple[Emitter, Group]] = {}
        for node in nodes:
            if node in free:
                free.remove(node)
                if fused := self._lower_node(node, free):
                    free.difference_update(fused[1].nodes)
                    postponed[fused[1].nodes[-1]] = fused
            # A group runs at its last node, where all its operands are ready.
            if node in postponed:
                emitter, group = postponed.pop(node)
                self.comment = describe(group.nodes)
                self.accept(node, emitter.function(self, group), free)

    def _lower_node(self, node: Node[Op], free: set[Node[Op]]) -> tuple[Emitter, Group] | None:
        if is_weight_node(node):
            return None
        self.comment = describe([node])
        for emitter in self.table.emitters(node):
            if emitter.fusion:
                if group := emitter.fusion(node, free):
                    return emitter, group
            elif (results := emitter.function(self, node)) is not None:
                self.accept(node, results, free)
                return None
        self.accept(node, self.fall_back(node), free)
        return None

    def fall_back(self, node: Node[Op]) -> Sequence[View]:
        """The results of a node that no emitter takes."""
        raise AssertionError(f"{node} was not refused")

    def accept(self, node: Node[Op], results: Any, free: set[Node[Op]]) -> None:
        """Bind what an emitter returned."""
        for value, view in zip(node.results, [results] if isinstance(results, View) else results, strict=True):
            self.bind(value, view)


def is_weight_node(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.Constant) or (isinstance(node.op, UNPACKING) and is_weight(node.result))


def describe(nodes: Sequence[Node[Op]]) -> str:
    sources = [source for node in nodes for source in node.sources]
    types = ", ".join(str(value.type) for value in nodes[-1].results[:4])
    named = dict.fromkeys((*sources[:1], *sources[-1:]))
    return f"{' .. '.join(named)}: {types}" if named else types
