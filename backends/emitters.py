"""A table of one emitter per op, which also says what a target refuses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, dims, ops

Refusal: TypeAlias = Callable[[Node[Any]], "str | None"]
"""Why an emitter cannot write a node; None if it can."""
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Narrowest first, so that the first that holds a dtype is the cheapest.
_WIDER = (DType.UINT8, DType.INT8, DType.INT32, DType.INT64, DType.UINT64, DType.FLOAT32, DType.FLOAT64)
_ONLY_SELECT = (ops.MaxPool, ops.Unique, ops.DepthToSpace, ops.SpaceToDepth, ops.NonZero)


def dtypes(names: str) -> frozenset[DType]:
    return frozenset(map(DType, names.split()))


def working_dtype(node: Node[Op]) -> DType | None:
    """The dtype that selects a runtime's kernel for the node."""
    data = node.operands[1:] if isinstance(node.op, ops.Where) else node.operands
    return next((value.dtype for value in (*data, *node.results)), None)


@attrs.frozen
class Emitter:
    """A function that writes nodes of one op, with the dtypes that it takes and what else it cannot do."""

    function: Callable[..., Any]
    dtypes: Collection[DType] | None
    unless: Refusal | None


class Emitters:
    """The ops that a target can write. `@table.register(ops.X, dtypes=..., unless=...)` adds an emitter."""

    def __init__(self) -> None:
        self._table: dict[type[Op], Emitter] = {}

    def __iter__(self) -> Iterator[type[Op]]:
        return iter(self._table)

    def __getitem__(self, node: Node[Op]) -> Callable[..., Any]:
        return self._table[type(node.op)].function

    def register(
        self, *op_types: type[Op], dtypes: Collection[DType] | None = None, unless: Refusal | None = None
    ) -> Callable[[FunctionT], FunctionT]:
        def add(function: FunctionT) -> FunctionT:
            self._table.update(dict.fromkeys(op_types, Emitter(function, dtypes, unless)))
            return function

        return add

    def register_by_name(
        self, dtypes: Collection[DType], *, unless: Refusal | None = None, **op_types: type[Op]
    ) -> None:
        """Ops that the target has under these names, with the same operands and attributes. Its graph has `add`."""
        for name, op_type in op_types.items():
            self._table[op_type] = Emitter(functools.partial(_add_as_is, name), dtypes, unless)

    def refusal(self, node: Node[Op]) -> str | None:
        emitter = self._table.get(type(node.op))
        if emitter is None:
            return ""
        if emitter.unless and (reason := emitter.unless(node)) is not None:
            return reason
        dtype = working_dtype(node)
        return None if emitter.dtypes is None or dtype in emitter.dtypes else f"the runtime has no {dtype} kernel"

    def widen(self, node: Node[Op], b: Builder) -> list[Value] | None:
        """op(x) = cast(op(cast(x))), in a dtype that has a kernel and holds every value of the node's own."""
        emitter, narrow = self._table.get(type(node.op)), working_dtype(node)
        if emitter is None or emitter.dtypes is None or narrow is None or narrow in emitter.dtypes:
            return None
        wide = next((dtype for dtype in _WIDER if dtype in emitter.dtypes and _stands_in(dtype, narrow, node.op)), None)
        if wide is None or (emitter.unless and emitter.unless(node) is not None):
            return None
        kept = node.operands[:1] if isinstance(node.op, ops.Where) else []
        operands = [b.cast(value, wide) if value.dtype == narrow else value for value in node.operands[len(kept) :]]
        results = b.emit_all(node.op, *kept, *operands)
        if isinstance(node.op, ops.ReduceMax | ops.ReduceMin) and narrow.is_integer and _may_be_empty(operands[0]):
            # The extreme of nothing is the dtype's own limit.
            clamp, limit = (ops.Max(), 0) if isinstance(node.op, ops.ReduceMax) else (ops.Min(), 1)
            results = [b.emit(clamp, results[0], narrow.limits[limit])]
        return [b.cast(new, old.dtype) for new, old in zip(results, node.results, strict=True)]


def _add_as_is(name: str, graph: Any, node: Node[Op]) -> Any:
    return graph.add(name, *node.operands, **node.op.attributes())


def _may_be_empty(x: Value) -> bool:
    return not all(dims.at_most(1, size) for size in x.shape)


def _stands_in(wide: DType, narrow: DType, op: Op) -> bool:
    if narrow == DType.BOOL and isinstance(op, ops.Not):
        return False
    if wide.is_float and not narrow.is_float:
        # NumPy calls int64 to float64 safe, though it rounds.
        return isinstance(op, _ONLY_SELECT) and narrow.numpy.itemsize < wide.numpy.itemsize
    return bool(np.can_cast(narrow.numpy, wide.numpy))
