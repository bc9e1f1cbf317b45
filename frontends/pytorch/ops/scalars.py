"""Python's arithmetic on sizes and other run-time numbers, which are int64, float64 or bool scalars."""

from __future__ import annotations

from collections.abc import Callable

from irc.formats.pytorch.program import Formula
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode
from irc.frontends.pytorch.ops.elementwise import floor_divide, trunc
from irc.ir import DType, Op, Value, ops
from irc.ir.sizes import product, size_of, sizes_of

_DIRECT: dict[str, Op] = {
    "add": ops.Add(), "sub": ops.Sub(), "mul": ops.Mul(), "mod": ops.Mod(), "pow": ops.Pow(), "neg": ops.Neg(),
    "abs": ops.Abs(), "pos": ops.Identity(), "eq": ops.Equal(), "ne": ops.NotEqual(), "lt": ops.Less(),
    "le": ops.LessEqual(), "gt": ops.Greater(), "ge": ops.GreaterEqual(), "sym_max": ops.Max(), "sym_min": ops.Min(),
    "lshift": ops.ShiftLeft(), "rshift": ops.ShiftRight(),
}  # fmt: skip
_LOGICAL: dict[str, Op] = {"and_": ops.And(), "or_": ops.Or(), "sym_not": ops.Not()}
_IN_FLOATS: dict[str, Op] = {"truediv": ops.Div(), "sym_float": ops.Identity(), "_sym_sqrt": ops.Sqrt()}
_IN_FLOATS |= {"sym_sqrt": ops.Sqrt(), "sqrt": ops.Sqrt()}
_ROUNDING: dict[str, Callable[..., Value]] = {"trunc": trunc, "sym_int": trunc}
_ROUNDING |= {"floor": FormulaBuilder.floor, "ceil": FormulaBuilder.ceil, "round": FormulaBuilder.round}


def python_operation(b: FormulaBuilder, name: str, *operands: Value) -> Value:
    if name in _LOGICAL:
        return b.emit(_LOGICAL[name], *operands)
    is_float = name in _IN_FLOATS or any(x.dtype.is_float for x in operands)
    numbers = [b.cast(x, DType.FLOAT64 if is_float else DType.INT64) for x in operands]
    if name in _ROUNDING:
        return b.cast(_ROUNDING[name](b, *numbers), DType.INT64) if is_float else numbers[0]
    if name == "floordiv":
        return floor_divide(b, *numbers) if is_float else b.floor_div(*numbers)
    if op := _DIRECT.get(name) or _IN_FLOATS.get(name):
        return b.emit(op, *numbers)
    raise Unsupported(f"irc does not know the function {name!r:.40} of sizes")


@LOWERINGS.register(*(f"python::{name}" for name in (*_DIRECT, *_LOGICAL, *_IN_FLOATS, *_ROUNDING, "floordiv")))
def operation(b: FormulaBuilder, first: Scalar, second: Scalar | None = None, /, *, node: SourceNode) -> Value:
    operands = [x if isinstance(x, Value) else b.const(x) for x in (first, second) if x is not None]
    return python_operation(b, node.op.removeprefix("python::"), *operands)


@LOWERINGS.register("python::sym_ite")
def choice(b: FormulaBuilder, condition: Scalar, then: Scalar, otherwise: Scalar, /, node: SourceNode) -> Scalar:
    if isinstance(condition, Value):
        return b.where(condition, node.cast(then), node.cast(otherwise))
    return then if condition else otherwise


@LOWERINGS.register("item", "_local_scalar_dense", "is_nonzero")
def item(b: FormulaBuilder, x: Value) -> Value:
    return b.reshape(x, [])


@LOWERINGS.register("sym_size")
def sym_size(b: FormulaBuilder, x: Value, dim: int) -> Size:
    return b.size(x, normalise_axis(dim, x.rank))


@LOWERINGS.register("sym_numel")
def sym_numel(b: FormulaBuilder, x: Value) -> Size:
    return size_of(b, x, *range(x.rank))


@LOWERINGS.register("sym_stride")
def sym_stride(b: FormulaBuilder, x: Value, dim: int, node: SourceNode) -> Size:
    stride = node.declared(0).strides[dim]
    if isinstance(stride, Formula) and not node.declared(0).is_contiguous:
        raise Unsupported("of a tensor that is not contiguous")
    return stride if isinstance(stride, int) else product(b, sizes_of(b, x, normalise_axis(dim, x.rank) + 1))


@LOWERINGS.register("sym_storage_offset")
def sym_storage_offset(b: FormulaBuilder, x: Value, node: SourceNode) -> int:
    offset = node.declared(0).offset
    if not isinstance(offset, int):
        raise Unsupported("where it depends on a dynamic size")
    return offset


@LOWERINGS.register("sym_is_contiguous")
def sym_is_contiguous(b: FormulaBuilder, x: Value, node: SourceNode) -> bool:
    return node.declared(0).is_contiguous
