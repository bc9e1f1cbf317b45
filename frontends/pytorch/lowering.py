"""The table of lowerings, and how a node's arguments reach one.

A lowering takes the builder, then the op's arguments: by position as far as its `/`, and after that by ATen's names,
with ATen's defaults. `self` and `input` are both called `x`. If it has a parameter `node`, that gets a `SourceNode`.
An argument that is computed at run time is refused unless its annotation admits a `Value`.

The importer casts each result to its declared dtype, and checks it against its declared shape.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np

from irc.formats.pytorch.program import Node, Variable, op_label
from irc.frontends.lowering import Lowerings, Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.ir import DType, Value

Size: TypeAlias = int | Value
Scalar: TypeAlias = float | complex | Value
"""A number, or a tensor in its place."""
Lowering: TypeAlias = Callable[..., Any]
FunctionT = TypeVar("FunctionT", bound=Lowering)

LOWERINGS: Lowerings[Lowering] = Lowerings()
"""By `op.overload`, or by `op` for all its overloads. `op_` takes the lowering of `op`."""
VIEWS: dict[str, Lowering | None] = {}
"""The ops whose results can share the memory of their first argument, each with its way of writing through.

That takes the builder, the first argument, the view's new value and the other arguments, and gives the first
argument's new value. None stands for scattering each element to where it came from.
"""
RESHAPES: set[str] = set()
"""The views that keep all elements in their order, and so need no way of their own."""
ASSERTIONS = ("_assert_scalar", "_assert_async")
_PROMOTING: set[Lowering] = set()

# They say where and how a tensor is stored, or which kernel to use. The declared results tell `dtype`.
_IGNORED = {"layout", "device", "pin_memory", "memory_format", "non_blocking", "dtype", "sparse_grad", "implicit"}
_IGNORED |= {"cudnn_enable", "cudnn_enabled", "scale_grad_by_freq", "sparse", "check_errors", "requires_grad"}
_IGNORED |= {"out"}  # the importer writes the result to it
_WIDENED = (DType.FLOAT16, DType.BFLOAT16)
_KIND_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_DEFAULT_DTYPES = {"b": DType.BOOL, "i": DType.INT64, "f": DType.FLOAT32, "c": DType.COMPLEX64}


def promoting(*source_ops: str) -> Callable[[FunctionT], FunctionT]:
    """Registers a lowering that wants its positional arguments as `SourceNode.number` gives them."""

    def add(lowering: FunctionT) -> FunctionT:
        _PROMOTING.add(lowering)
        return LOWERINGS.register(*source_ops)(lowering)

    return add


def view(*source_ops: str, write: Lowering | None = None) -> Callable[[FunctionT], FunctionT]:
    """Registers the lowering of ops that give views."""
    VIEWS.update(dict.fromkeys(source_ops, write))
    return LOWERINGS.register(*source_ops)


def reshaping(*source_ops: str) -> Callable[[FunctionT], FunctionT]:
    """Registers the lowering of views that keep all elements in their order."""
    RESHAPES.update(source_ops)
    return view(*source_ops)


def functional_op(op: str) -> str:
    """`add` for `add_`, and `__and__` for `__iand__`."""
    if op.startswith("python::"):
        return op
    if op.endswith("__"):
        return op.replace("__i", "__", 1)
    return op.removesuffix("_")


def find_lowering(node: Node) -> Lowering | None:
    """`view_copy` and its like differ from their views only in sharing no memory."""
    op = functional_op(node.op)
    names = [op, op.removesuffix("_copy")] if op.removesuffix("_copy") in VIEWS else [op]
    keys = (key for name in names for key in (f"{name}.{node.overload}", name))
    return next((LOWERINGS[key] for key in keys if key in LOWERINGS), None)


def supported_ops() -> set[str]:
    """As PyTorch prints them, less their overloads."""
    bare = {key.partition(".")[0] for key in LOWERINGS}
    spelled = {*bare, *(f"{op}_copy" for op in VIEWS), *(f"{op}_" for op in bare if "::" not in op and op[-1] != "_")}
    return {op_label(op) for op in (*spelled, *ASSERTIONS)}


def working_dtype(dtype: DType | None) -> DType:
    """Half-precision tensors are held in float32, in which PyTorch's CPU kernels compute too."""
    if dtype is None:
        raise Unsupported("the IR has no such element type, and no sparse tensors")
    return DType.FLOAT32 if dtype in _WIDENED else dtype


def as_value(b: FormulaBuilder, x: Scalar, dtype: DType) -> Value:
    """A number that does not fit the dtype wraps or overflows, as in PyTorch."""
    if isinstance(x, Value):
        return b.cast(x, dtype)
    with np.errstate(all="ignore"):
        return b.const(np.asarray(x).astype(dtype.numpy), dtype)


@attrs.frozen
class SourceNode:
    """A node with the types that PyTorch declares for it."""

    b: FormulaBuilder
    source: Node

    @property
    def op(self) -> str:
        return functional_op(self.source.op)

    @property
    def result(self) -> Variable:
        if not self.source.results or self.source.results[0] is None:
            raise Unsupported("it declares no result")
        return self.source.results[0]

    @property
    def dtype(self) -> DType:
        """That in which the first result is held."""
        return working_dtype(self.result.dtype)

    def declared(self, position: int) -> Variable:
        """A tensor argument as it was traced."""
        argument = self.source.arguments[position][1]
        if not isinstance(argument, Variable):
            raise Unsupported(f"its argument {position} must be a tensor")
        return argument

    def cast(self, x: Scalar) -> Value:
        """An operand in the dtype of the result."""
        return as_value(self.b, x, self.dtype)

    def number(self, x: Scalar) -> Value:
        """Like `cast`, for arithmetic, which the IR does not do on bools."""
        return self.b.cast(self.cast(x), DType.INT32) if self.dtype == DType.BOOL else self.cast(x)

    def promoted(self, *operands: Scalar) -> list[Value]:
        """The node's first arguments in the dtype that PyTorch promotes them to. Bools become integers."""
        dtype = _promoted_dtype([argument for _, argument in self.source.arguments[: len(operands)]])
        values = [as_value(self.b, x, working_dtype(dtype)) for x in operands]
        if dtype in _WIDENED:  # so that a tensor filled with 0.1 equals 0.1
            values = [rounded(self.b, x, dtype) if x.const is not None else x for x in values]
        return [self.b.cast(x, DType.INT32) for x in values] if dtype == DType.BOOL else values


def rounded(b: FormulaBuilder, x: Value, dtype: DType | None) -> Value:
    """`x` converted to `dtype`, and held in the working dtype of that."""
    held = working_dtype(dtype)
    return b.cast(b.cast(x, dtype or held), held)


def _promoted_dtype(arguments: Sequence[Any]) -> DType:
    """Tensors with axes outrank those without, which outrank numbers. A lower rank only tells with a higher kind."""
    ranked = []
    for argument in arguments:
        if isinstance(argument, Variable) and not argument.is_scalar:
            working_dtype(argument.dtype)
            ranked.append((2 if argument.sizes else 1, argument.dtype or DType.FLOAT32))
        else:
            held = working_dtype(argument.dtype).numpy if isinstance(argument, Variable) else np.dtype(type(argument))
            ranked.append((0, _DEFAULT_DTYPES[held.kind]))
    top = max((_KIND_RANKS[dtype.numpy.kind], rank) for rank, dtype in ranked)
    winners = {dtype for rank, dtype in ranked if (_KIND_RANKS[dtype.numpy.kind], rank) == top}
    return winners.pop() if len(winners) == 1 else DType.of(np.result_type(*(dtype.numpy for dtype in winners)))


@attrs.frozen
class _Parameters:
    positional: Sequence[str]
    by_name: Mapping[str, inspect.Parameter]
    dynamic: set[str]


def _admits_value(annotation: Any) -> bool:
    return annotation in (Value, Any) or any(map(_admits_value, typing.get_args(annotation)))


@functools.cache
def parameters_of(lowering: Lowering) -> _Parameters:
    _, *parameters = inspect.signature(lowering).parameters.values()
    hints = typing.get_type_hints(lowering)
    return _Parameters(
        [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_ONLY],
        {parameter.name: parameter for parameter in parameters if parameter.kind != parameter.POSITIONAL_ONLY},
        {parameter.name for parameter in parameters if _admits_value(hints.get(parameter.name, Any))},
    )


def parameter_name(argument: str) -> str:
    return {"self": "x", "input": "x", "from": "from_"}.get(argument, argument)


def is_ignored(argument: str) -> bool:
    return argument in _IGNORED


def apply(lowering: Lowering, node: SourceNode, arguments: Sequence[tuple[str, Any]]) -> list[Any]:
    """The lowering's results."""
    parameters = parameters_of(lowering)
    count = len(parameters.positional)
    positional = dict(zip(parameters.positional, (argument for _, argument in arguments), strict=False))
    keywords: dict[str, Any] = {"node": node} if "node" in parameters.by_name else {}
    for given, argument in arguments[count:]:
        name = parameter_name(given)
        if name in parameters.by_name and name != "node":
            keywords[name] = argument
        elif not is_ignored(name) and argument is not None:
            raise Unsupported(f"with the argument {given!r}")
    for name, argument in (positional | keywords).items():
        items = argument if isinstance(argument, list) else [argument]
        if name not in parameters.dynamic and any(isinstance(item, Value) for item in items):
            raise Unsupported(f"its {name} must be known when compiling; try --input-shape")
    operands = map(node.number, positional.values()) if lowering in _PROMOTING else positional.values()
    results = lowering(node.b, *operands, **keywords)
    return list(results) if isinstance(results, list | tuple) else [results]
