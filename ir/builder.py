"""Creates typed nodes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from irc.ir import ops, types
from irc.ir.errors import InferenceError
from irc.ir.graph import MAX_NESTING, Block, Module, Node, Value
from irc.ir.loops import LoopMemory
from irc.ir.op import Op
from irc.ir.types import MAX_RANK, Array, DType, Type

Operand: TypeAlias = "Value | Array | np.generic | bool | int | float"
"""Arrays become constants. A Python number takes the dtype of the last value among the operands."""
Sizes: TypeAlias = "Value | Sequence[int | Value]"
"""An integer vector, or its elements as ints and integer scalars."""


class _Override:
    """Sets an attribute for the length of a `with` block. Every node pays for this, and a generator costs more."""

    def __init__(self, owner: object, name: str, value: object) -> None:
        self._owner, self._name, self._value = owner, name, value

    def __enter__(self) -> None:
        self._saved = getattr(self._owner, self._name)
        setattr(self._owner, self._name, self._value)

    def __exit__(self, *_: object) -> None:
        setattr(self._owner, self._name, self._saved)


class Builder:
    """Adds nodes at the end of a module's body, or wherever `before` or `inside` points it.

    `emit` applies any op. The other methods are shorthands, and return their operand where there is nothing to do.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.sources: tuple[str, ...] = ()
        """Given to every new node."""
        self._anchor = module.body.terminator
        self._depth = 0
        self._loop_memory = LoopMemory()
        self._loop_path: tuple[int, ...] = (0,)
        """For each enclosing loop's body, how many loops it has begun. This tells a loop that is built again."""

    def before(self, node: Node[Op]) -> contextlib.AbstractContextManager[None]:
        """Insert just before `node`."""
        return _Override(self, "_anchor", node)

    def inside(self, block: Block) -> contextlib.AbstractContextManager[None]:
        """Insert at the end of `block`."""
        return self.before(block.terminator)

    def from_source(self, *sources: str) -> contextlib.AbstractContextManager[None]:
        """Credit new nodes to these nodes of the source model."""
        return _Override(self, "sources", sources)

    def emit(self, op: Op, *operands: Operand) -> Value:
        """Apply an op that has one result."""
        (result,) = self.emit_all(op, *operands)
        return result

    def emit_all(self, op: Op, *operands: Operand, regions: Sequence[Block] = ()) -> list[Value]:
        """Apply any op."""
        values = self._values(operands)
        try:
            inferred = op.result_types(values, regions)
            for type_ in inferred:
                if len(type_.shape or ()) > MAX_RANK:
                    raise InferenceError(f"a tensor may have at most {MAX_RANK} axes")
        except InferenceError as error:
            for region in regions:
                region.clear()
            raise InferenceError(f"{op.name}: {error}") from None
        node = Node(op, values, map(self.module.name_unknowns, inferred), regions, self.sources)
        node.update_contents(inferred)
        return self.insert(node)

    def insert(self, node: Node[Op]) -> list[Value]:
        """Place a finished node and return its results. Subclasses see every new node here."""
        node.move_before(self._anchor)
        return list(node.results)

    def _values(self, operands: Sequence[Operand]) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        if len(values) == len(operands):
            return values
        dtype = values[-1].dtype if values else None
        return [
            x if isinstance(x, Value) else self.const(x, None if isinstance(x, np.ndarray | np.generic) else dtype)
            for x in operands
        ]

    def const(self, value: npt.ArrayLike, dtype: DType | None = None) -> Value:
        """A constant. An array of the right dtype is shared, so it must not change afterwards."""
        array = np.asarray(value, dtype and dtype.numpy)
        return self.emit(ops.Constant(array, dtype or DType.of(array.dtype)))

    def add(self, a: Operand, b: Operand) -> Value:
        return self.emit(ops.Add(), a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        return self.emit(ops.Sub(), a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self.emit(ops.Mul(), a, b)

    def div(self, a: Operand, b: Operand) -> Value:
        return self.emit(ops.Div(), a, b)

    def where(self, condition: Value, a: Operand, b: Operand) -> Value:
        return self.emit(ops.Where(), condition, *self._values([a, b]))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.emit(ops.Cast(dtype), x)

    def shape(self, x: Value) -> Value:
        return self.emit(ops.Shape(), x) if x.static_shape is None else self.const(x.static_shape, DType.INT64)

    def size(self, x: Value, axis: int) -> int | Value:
        """One size of `x`, ready for `sizes`: an int if static, else an int64 scalar."""
        size = x.shape[axis]
        return size if isinstance(size, int) else self.emit(ops.Gather(), self.shape(x), axis % x.rank)

    def sizes(self, sizes: Sizes) -> Value:
        """Sizes as one integer vector."""
        if isinstance(sizes, Value):
            return sizes
        parts = []
        for dynamic, run in itertools.groupby(sizes, lambda size: isinstance(size, Value)):
            items: list[Any] = list(run)
            if dynamic:
                parts += [self.reshape(self.cast(item, DType.INT64), [1]) for item in items]
            else:
                parts.append(self.const(items, DType.INT64))
        return self.concat(parts, 0) if parts else self.const([], DType.INT64)

    def reshape(self, x: Value, shape: Sizes) -> Value:
        if not isinstance(shape, Value) and tuple(shape) == x.shape:
            return x
        return self.emit(ops.Reshape(), x, self.sizes(shape))

    def expand(self, x: Value, shape: Sizes) -> Value:
        return self.emit(ops.Expand(), x, self.sizes(shape))

    def squeeze(self, x: Value, axes: Iterable[int]) -> Value:
        op = ops.Squeeze(tuple(sorted(axes)))
        return self.emit(op, x) if op.axes else x

    def unsqueeze(self, x: Value, axes: Iterable[int]) -> Value:
        op = ops.Unsqueeze(tuple(sorted(axes)))
        return self.emit(op, x) if op.axes else x

    def transpose(self, x: Value, perm: Iterable[int]) -> Value:
        op = ops.Transpose(tuple(perm))
        return x if op.perm == tuple(range(x.rank)) else self.emit(op, x)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.emit(ops.Concat(axis), *parts)

    def slice(self, x: Value, axis: int, start: int | Value = 0, stop: int | Value = ops.END, step: int = 1) -> Value:
        """`start:stop:step` on one axis. To run backward to the first element, stop at `-ops.END`."""
        return self.emit(ops.Slice((axis,), (step,)), x, self.sizes([start]), self.sizes([stop]))

    def pad(self, x: Value, pads: Sequence[Sequence[int | Value]], value: Operand | None = None) -> Value:
        """Constant padding, from one (before, after) pair per axis."""
        flat = [amount for pair in pads for amount in pair]
        if any(isinstance(amount, Value) for amount in flat):
            amounts = self.reshape(self.sizes(flat), [x.rank, 2])
        elif any(flat):
            amounts = self.const(np.array(pads, np.int64))
        else:
            return x
        return self.emit(ops.Pad(), x, amounts, *([] if value is None else self._values([x, value])[1:]))

    def region(self, build: Callable[..., Sequence[Value]], argument_types: Iterable[Type] = ()) -> Block:
        """A block whose nodes and results come from `build(*arguments)`."""
        if self._depth >= MAX_NESTING:
            raise InferenceError(f"control flow may nest at most {MAX_NESTING} deep")
        block = Block(map(self.module.name_unknowns, argument_types))
        self._depth += 1
        try:
            with self.inside(block):
                block.results = build(*block.arguments)
        except BaseException:
            block.clear()
            raise
        finally:
            self._depth -= 1
        return block

    def if_(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        with contextlib.ExitStack() as undo:
            first = self.region(then)
            undo.callback(first.clear)
            second = self.region(otherwise)
            undo.pop_all()
        return self.emit_all(ops.If(), condition, regions=[first, second])

    def while_(
        self,
        state: Sequence[Value],
        test: Callable[..., Value],
        body: Callable[..., Sequence[Value]],
        state_types: Sequence[Type] | None = None,
    ) -> list[Value]:
        """A loop whose `test` and `body` take the state as arguments.

        The state's types start from those of `state`, widened to `state_types` if given. `body` is built again
        whenever it yields a size that they do not cover, so it must have no effect but the nodes it adds.
        """
        carried = [value.type for value in state]
        if state_types is not None:
            carried = list(map(types.join, carried, state_types))
        path = self._loop_path = (*self._loop_path[:-1], self._loop_path[-1] + 1)
        with (
            contextlib.ExitStack() as undo,
            self._loop_memory.recall(path, *map(types.without_symbols, carried)) as converged,
        ):
            carried = list(map(types.widen_like, carried, converged or carried))
            while True:
                with _Override(self, "_loop_path", (*path, 0)):
                    step = self.region(body, carried)
                undo.callback(step.clear)
                if len(step.results) != len(state):
                    raise InferenceError(f"while: the body yields {len(step.results)} values for {len(state)}")
                widened = [types.join(type_, value.type) for type_, value in zip(carried, step.results, strict=True)]
                if widened == carried:
                    break
                carried = widened
                step.clear()
            converged[:] = carried
            with _Override(self, "_loop_path", (*path, -1, 0)):
                check = self.region(lambda *arguments: [test(*arguments)], carried)
            undo.pop_all()
        return self.emit_all(ops.While(), *state, regions=[check, step])

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Emit a copy of a block's nodes, inferring their types anew, and return the copies of its results."""
        return self._inline(block, arguments, {})

    def _inline(self, block: Block, arguments: Sequence[Value], copies: dict[Value, Value]) -> list[Value]:
        copies.update(zip(block.arguments, arguments, strict=True))
        for node in block:
            with self.from_source(*node.sources):
                results = self._copy(node, copies)
            for original, result in zip(node.results, results, strict=True):
                result.name = result.name or original.name
                copies[original] = result
        return [copies.get(result, result) for result in block.results]

    def _copy(self, node: Node[Op], copies: dict[Value, Value]) -> list[Value]:
        operands = [copies.get(operand, operand) for operand in node.operands]

        def again(index: int) -> Callable[..., list[Value]]:
            return lambda *arguments: self._inline(node.regions[index], arguments, copies)

        if isinstance(node.op, ops.If):
            return self.if_(operands[0], again(0), again(1))
        if isinstance(node.op, ops.While):
            declared = [argument.type for argument in node.regions[1].arguments]
            return self.while_(operands, lambda *state: again(0)(*state)[0], again(1), declared)
        return self.emit_all(node.op, *operands)
