"""The SSA graph: values with use-lists, nodes, single-block regions and modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar, cast

import attrs
import numpy as np

from irc.ir import dims
from irc.ir.constant import Constant
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError
from irc.ir.listener import current_listener
from irc.ir.op import Op, OpT
from irc.ir.text.printer import to_text
from irc.ir.types import Array, DType, Shape, TensorType, Type

OpT_co = TypeVar("OpT_co", bound=Op, covariant=True)

# The most elements whose symbolic values are tracked. Shapes and pads fit, and real data, which is costly to track,
# does not.
MAX_CONTENTS = 64
# Code recurses over regions, several frames a level, and must stay within Python's default recursion limit.
MAX_NESTING = 64
_CONTENT_DTYPES = (DType.INT32, DType.INT64, DType.BOOL)


class Value:
    """The result of a node or the argument of a block. Values are equal by identity."""

    __slots__ = ("_contents", "name", "node", "type", "uses")

    def __init__(self, type_: Type, node: Node[Op] | None = None, name: str = "") -> None:
        self.type = type_
        self.node = node
        self.name = name
        """A hint for printers. It need not be unique."""
        self.uses: dict[tuple[Node[Op], int], None] = {}
        """Each reading node with the operand's position, as an ordered set."""
        self._contents: Array | None = None

    def __repr__(self) -> str:
        return f"%{self.name}: {self.type}"

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        if not isinstance(self.type, TensorType):
            raise InferenceError(f"expected a tensor, got {self.type}")
        return self.type.shape  # type: ignore[return-value]  # no value keeps a size of None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if this is a tensor and every size is an int."""
        is_static = isinstance(self.type, TensorType) and self.type.is_static
        return cast("tuple[int, ...]", self.type.shape) if is_static else None

    @property
    def const(self) -> Array | None:
        """The read-only array, if a `constant` defines this value."""
        return self.node.op.value if self.node and isinstance(self.node.op, Constant) else None

    @property
    def can_have_contents(self) -> bool:
        if self.type.dtype not in _CONTENT_DTYPES:
            return False
        count = 1
        for size in self.type.shape or ():
            if not isinstance(size, int) or size > MAX_CONTENTS:
                return False
            count *= size
        return count <= MAX_CONTENTS and isinstance(self.type, TensorType)

    @property
    def contents(self) -> Array | None:
        """For a small int32, int64 or bool tensor, an object array of what is known of each element.

        An element is a dimension, a bool, or None if unknown. This is how sizes flow through shape arithmetic.
        """
        if not self.can_have_contents:
            return None
        if (array := self.const) is not None:
            return array.astype(object)
        return np.full(self.static_shape or (), None) if self._contents is None else self._contents

    @property
    def users(self) -> list[Node[Op]]:
        """The distinct nodes that read this value. A block's results are read by its terminator."""
        return list(dict.fromkeys(node for node, _ in self.uses))

    def producer(self, *op_types: type[OpT]) -> Node[OpT] | None:
        """The defining node, if its op is one of these."""
        return cast("Node[OpT]", self.node) if self.node and isinstance(self.node.op, op_types) else None

    def private_producer(self, *op_types: type[OpT]) -> Node[OpT] | None:
        """Like `producer`, for a value with a single use: absorbing the producer then duplicates no work.

        A use inside a nested region does not count, since it may run many times.
        """
        node = self.producer(*op_types)
        return node if node and len(self.uses) == 1 and next(iter(self.uses))[0].block is node.block else None

    def replace_uses_with(self, other: Value) -> None:
        if listener := current_listener.get():
            listener.replacing(self, other)
        for node, index in list(self.uses):
            node.set_operand(index, other)


class Node(Generic[OpT_co]):
    """One application of an op. Nodes are equal by identity; create them with a `Builder`."""

    __slots__ = ("_next", "_previous", "block", "op", "operands", "regions", "results", "sources")

    def __init__(
        self,
        op: OpT_co,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        regions: Iterable[Block] = (),
        sources: tuple[str, ...] = (),
    ) -> None:
        self.op = op
        self.operands: list[Value] = []
        self.results = tuple([Value(type_, self) for type_ in types])
        self.regions = tuple(regions)
        self.sources = sources
        """The names of the source model's nodes that this one came from."""
        self.block: Block | None = None
        """None once the node is erased."""
        self._previous: Node[Op] = self
        self._next: Node[Op] = self
        self.set_operands(operands)
        for region in self.regions:
            region.owner = self

    def __repr__(self) -> str:
        return self.op.name + (f" from {self.sources[-1]!r}" if self.sources else "")

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def is_dead(self) -> bool:
        for result in self.results:
            if result.uses:
                return False
        return not isinstance(self.op, Yield)

    def set_operand(self, index: int, value: Value) -> None:
        del self.operands[index].uses[self, index]
        self.operands[index] = value
        value.uses[self, index] = None

    def set_operands(self, values: Iterable[Value]) -> None:
        operands = list(values)
        for index, old in enumerate(self.operands):
            del old.uses[self, index]
        self.operands = operands
        for index, new in enumerate(operands):
            new.uses[self, index] = None

    def captures(self) -> list[Value]:
        """The outer values that this node's regions read."""
        inner: set[Value] = set()
        captured: dict[Value, None] = {}
        for region in self.regions:
            inner.update(region.arguments)
            for node in (*region, region.terminator):
                captured.update((value, None) for value in node.reads() if value not in inner)
                inner.update(node.results)
        return list(captured)

    def reads(self) -> list[Value]:
        """Operands and captures: all that the node depends on."""
        return self.operands + self.captures() if self.regions else self.operands

    def update_contents(self, inferred: Sequence[Type] | None = None) -> None:
        """Recompute the result's symbolic contents from the operands. A caller that has just `inferred` may say so."""
        if len(self.results) != 1 or self.regions or isinstance(self.op, Constant):
            return
        if self.result.can_have_contents:
            # Ops count on a static result, which a declared type alone does not give them.
            inferable = (inferred or self.op.result_types(self.operands))[0] == self.result.type
            contents = self.op.contents(*self.operands) if inferable else None
            self.result._contents = None if contents is None else np.asarray(contents, object)

    def move_before(self, anchor: Node[Op]) -> None:
        """Place this node just before `anchor`, in any block."""
        if self.block:
            self._unlink()
        self._previous, self._next, self.block = anchor._previous, anchor, anchor.block
        anchor._previous._next = anchor._previous = self

    def erase(self) -> None:
        """Remove the node and its regions. Its results must have no uses left."""
        if listener := current_listener.get():
            listener.erasing(self)
        for region in self.regions:
            region.clear()
        self.set_operands(())
        self._unlink()

    def _unlink(self) -> None:
        # `_next` stays, so that an iterator standing here can go on.
        self._previous._next, self._next._previous, self.block = self._next, self._previous, None


@attrs.frozen
class Yield(Op):
    """The op of a block's terminator, whose operands are the block's results."""

    name = "yield"


class Block:
    """Arguments, nodes in execution order, and results. Nodes may read values of enclosing blocks."""

    __slots__ = ("arguments", "owner", "terminator")

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type_) for type_ in argument_types]
        self.owner: Node[Op] | None = None
        # The terminator closes the ring of nodes, and puts the results on use-lists.
        self.terminator: Node[Op] = Node(Yield())
        self.terminator.block = self

    def __iter__(self) -> Iterator[Node[Op]]:
        """The nodes, without the terminator. Erasing and inserting while iterating is safe."""
        node = self.terminator._next
        while node is not self.terminator:
            if node.block is self:
                yield node
            node = node._next

    @property
    def results(self) -> list[Value]:
        return list(self.terminator.operands)

    @results.setter
    def results(self, values: Iterable[Value]) -> None:
        self.terminator.set_operands(values)

    def walk(self) -> Iterator[Node[Op]]:
        """Every node at any depth, each before the nodes of its regions."""
        for node in self:
            yield node
            for region in node.regions:
                yield from region.walk()

    def erase_dead_nodes(self) -> None:
        """Remove, at any depth, each node that nothing reads, and then what only it read."""
        for node in reversed(list(self.walk())):
            if node.is_dead:
                node.erase()

    def clear(self) -> None:
        self.terminator.set_operands(())
        for node in self:
            node.erase()


@attrs.define(eq=False, repr=False)
class Module:
    """A whole model: a block, and the signature that names its arguments and results."""

    body: Block = attrs.Factory(Block)
    input_names: list[str] = attrs.Factory(list)
    output_names: list[str] = attrs.Factory(list)
    defaults: dict[str, Array] = attrs.Factory(dict)
    """The values of inputs that a caller may leave out."""
    metadata: dict[str, str] = attrs.Factory(dict)
    source_node_count: int | None = None
    """How many nodes the source file held, for reports."""
    state: dict[str, str] = attrs.Factory(dict)
    """For each input that a model should keep between runs, the output with its next value."""
    _symbols: set[str] = attrs.field(factory=set, init=False)

    @property
    def inputs(self) -> dict[str, Value]:
        return dict(zip(self.input_names, self.body.arguments, strict=True))

    @property
    def outputs(self) -> dict[str, Value]:
        return dict(zip(self.output_names, self.body.results, strict=True))

    def add_input(self, name: str, type_: Type, default: Array | None = None) -> Value:
        """Append an input. Each size of None becomes a fresh symbol."""
        self.reserve_symbols(type_)
        value = Value(self.name_unknowns(type_), name=name)
        self.body.arguments.append(value)
        self.input_names.append(name)
        if default is not None:
            self.defaults[name] = default
        return value

    def add_output(self, name: str, value: Value) -> None:
        terminator = self.body.terminator
        value.uses[terminator, len(terminator.operands)] = None
        terminator.operands.append(value)
        self.output_names.append(name)

    def walk(self) -> Iterator[Node[Op]]:
        return self.body.walk()

    def count_ops(self) -> int:
        """The number of nodes at any depth, constants aside."""
        return sum(not isinstance(node.op, Constant) for node in self.walk())

    def reserve_names(self, names: Iterable[str]) -> None:
        """Keep `fresh_symbol` away from these names."""
        self._symbols.update(names)

    def reserve_symbols(self, type_: Type) -> None:
        """Keep `fresh_symbol` away from the names in a type."""
        self._symbols.update(*map(dims.symbols, type_.shape or ()))

    def fresh_symbol(self, hint: str = "") -> Dim:
        """A size that equals no other. It is called `hint` if that name is free."""
        name, number = hint, len(self._symbols)
        while not name or name in self._symbols:
            name, number = f"{hint or 'n'}{number}", number + 1
        self._symbols.add(name)
        return dims.symbol(name)

    def name_unknowns(self, type_: Type) -> Type:
        """Give each unknown size of a tensor type a fresh symbol."""
        if not isinstance(type_, TensorType) or type_.is_static:
            return type_
        return TensorType(type_.dtype, [self.fresh_symbol() if dims.is_unknown(size) else size for size in type_.shape])

    def clone(self) -> Module:
        """An independent copy that shares the immutable weights."""
        copy = Module(
            _clone_block(self.body, {}),
            list(self.input_names),
            list(self.output_names),
            dict(self.defaults),
            dict(self.metadata),
            self.source_node_count,
            dict(self.state),
        )
        copy._symbols = set(self._symbols)
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Module:
        return self.clone()

    def __str__(self) -> str:
        return to_text(self)


def _clone_block(block: Block, copies: dict[Value, Value]) -> Block:
    def remember(originals: Sequence[Value], clones: Sequence[Value]) -> None:
        for original, clone in zip(originals, clones, strict=True):
            clone.name, clone._contents = original.name, original._contents
            copies[original] = clone

    copy = Block(argument.type for argument in block.arguments)
    remember(block.arguments, copy.arguments)
    for node in block:
        regions = [_clone_block(region, copies) for region in node.regions]
        operands = [copies[operand] for operand in node.operands]
        clone = Node(node.op, operands, [result.type for result in node.results], regions, node.sources)
        clone.move_before(copy.terminator)
        remember(node.results, clone.results)
    copy.results = [copies[result] for result in block.results]
    return copy
