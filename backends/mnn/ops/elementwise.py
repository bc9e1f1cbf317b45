"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.mnn.net import EMITTERS, Graph, Operand, Tensor
from irc.backends.mnn.ops import integers
from irc.backends.mnn.tensors import FLOATS, INTEGERS, NUMBERS
from irc.formats import mnn
from irc.ir import DType, Node, Op, Value, ops
from irc.transforms.match import per_channel

_BOOL = dtypes("bool")
_BINARY: dict[type[Op], tuple[str, frozenset[DType]]] = {
    ops.Add: ("ADD", NUMBERS),
    ops.Sub: ("SUB", NUMBERS),
    ops.Mul: ("MUL", NUMBERS),
    ops.Div: ("REALDIV", FLOATS),
    ops.Rem: ("MOD", FLOATS),
    ops.Pow: ("POW", NUMBERS),
    ops.Min: ("MINIMUM", NUMBERS),
    ops.Max: ("MAXIMUM", NUMBERS),
    ops.Atan2: ("ATAN2", FLOATS),
    ops.And: ("BITWISE_AND", INTEGERS | _BOOL),
    ops.Or: ("BITWISE_OR", INTEGERS | _BOOL),
    ops.Xor: ("BITWISE_XOR", INTEGERS | _BOOL),
}
_FOR_INTEGERS: dict[type[Op], Callable[[Graph, Node[Op]], Tensor]] = {
    ops.Mul: integers.mul,
    ops.Min: integers.extreme,
    ops.Max: integers.extreme,
    ops.Pow: integers.power,
}
# On x86, LESS and EQUAL compare floats by their bits. So the mirror image and the negation stand in for them.
_COMPARISONS: dict[type[Op], str] = {
    ops.Equal: "NOTEQUAL",
    ops.NotEqual: "NOTEQUAL",
    ops.Less: "GREATER",
    ops.LessEqual: "GREATER_EQUAL",
    ops.Greater: "GREATER",
    ops.GreaterEqual: "GREATER_EQUAL",
}
_UNARY: dict[type[Op], str] = {
    op: op.name.upper().replace("_", "")
    for op in (
        *(ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Sqrt, ops.Rsqrt, ops.Reciprocal, ops.Erf),
        *(ops.Log, ops.Sin, ops.Cos, ops.Tan, ops.Asin, ops.Acos, ops.Atan),
        *(ops.Sinh, ops.Cosh, ops.Tanh, ops.Asinh, ops.Acosh, ops.Atanh, ops.Sigmoid, ops.Silu, ops.HardSwish),
    )
}
# A packed tensor has spare channels, which kernels may multiply by zero. These ops keep them finite.
_PACKABLE = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Min, ops.Max, ops.Abs, ops.Neg),
    *(ops.Tanh, ops.Sigmoid, ops.Silu, ops.HardSwish, ops.Gelu),
)
_DROPS_NAN = (ops.Abs, ops.Sign, ops.Erf, ops.Tanh, ops.Sigmoid)
_HALF_LIMIT, _HALF_NORMAL = 65520.0, 2.0**-14


def _is_scalar(x: Value) -> bool:
    return x.static_shape is not None and math.prod(x.static_shape) == 1


def _stays_packed(g: Graph, node: Node[Op]) -> bool:
    """Whether every operand is packed already, or a constant that is packed once at load, or a lone number."""
    tensors = [x for x in node.operands if g.is_packed(x) or not _is_scalar(x) or x.rank == 4]
    fit = all(x.rank == 4 and (g.is_packed(x) or x.const is not None or x.shape == node.result.shape) for x in tensors)
    return isinstance(node.op, _PACKABLE) and fit and any(map(g.is_packed, tensors))


def _scaled(g: Graph, node: Node[Op]) -> Tensor | None:
    """A product or sum of a packed tensor and one number per channel, as the op made for that."""
    x, other = node.operands
    if not isinstance(node.op, ops.Add | ops.Mul) or not g.is_packed(x) or _is_scalar(other):
        return None
    if (vector := per_channel(other, x, 1)) is None:
        return None
    pair = (vector, np.zeros_like(vector)) if isinstance(node.op, ops.Mul) else (np.ones_like(vector), vector)
    return g.op("Scale", x, main=mnn.Scale(channels=len(vector), scaleData=pair[0], biasData=pair[1]), packed=True)


def _keeping_nan(g: Graph, result: Tensor, x: Value) -> Tensor:
    """The result, with NaN where `x` has it. A packed `x` comes from a convolution or a pool, which has dropped it."""
    if g.is_packed(x) or (x.const is not None and not np.isnan(x.const).any()):
        return result
    return g.binary("ADD", g.tensor(result, packed=False), g.nans(x))


def binary(g: Graph, node: Node[Op]) -> Tensor:
    if node.result.dtype.is_integer and type(node.op) in _FOR_INTEGERS:
        return _FOR_INTEGERS[type(node.op)](g, node)
    if scaled := _scaled(g, node):
        return scaled
    packed, is_extreme = _stays_packed(g, node), isinstance(node.op, ops.Min | ops.Max)
    # MINIMUM and MAXIMUM pass on a NaN in their second operand only.
    operands = sorted(node.operands, key=lambda x: x.const is None) if is_extreme else node.operands
    a, b = (g.tensor(x, packed and x.rank == 4) for x in operands)
    result = g.binary(_BINARY[type(node.op)][0], a, b, packed=packed)
    return _keeping_nan(g, result, operands[0]) if is_extreme else result


def unary(g: Graph, node: Node[Op]) -> Tensor:
    (x,) = node.operands
    result = g.unary(_UNARY[type(node.op)], x, _stays_packed(g, node))
    return _keeping_nan(g, result, x) if isinstance(node.op, _DROPS_NAN) and x.dtype.is_float else result


for _op, (_, _dtypes) in _BINARY.items():
    EMITTERS.register(_op, dtypes=_dtypes)(binary)
for _op in _UNARY:
    EMITTERS.register(_op, dtypes=NUMBERS if _op in (ops.Neg, ops.Sign) else FLOATS)(unary)


@EMITTERS.register(*_COMPARISONS, dtypes=NUMBERS | _BOOL)
def compare(g: Graph, node: Node[Op]) -> Tensor:
    """The runtime would broadcast an operand into the type of the result, and so compare floats as integers."""
    a, b = node.operands[:: -1 if isinstance(node.op, ops.Less | ops.LessEqual) else 1]

    def whole(x: Value, other: Value) -> Operand:
        ready = x.shape == node.result.shape or _is_scalar(a) or _is_scalar(b)
        return x if ready else g.op("BroadcastTo", x, g.op("Shape", other))

    result = g.binary(_COMPARISONS[type(node.op)], whole(a, b), whole(b, a))
    return g.binary("BITWISE_XOR", result, 1) if isinstance(node.op, ops.Equal) else result


@EMITTERS.register(ops.Not, dtypes=INTEGERS | _BOOL)
def not_(g: Graph, node: Node[ops.Not]) -> Tensor:
    return g.binary("BITWISE_XOR", node.operands[0], 1 if node.result.dtype == DType.BOOL else -1)


@EMITTERS.register(ops.Gelu, dtypes=FLOATS)
def gelu(g: Graph, node: Node[ops.Gelu]) -> Tensor:
    return g.unary("GELU" if node.op.approximate else "GELU_STANDARD", node.operands[0], _stays_packed(g, node))


@EMITTERS.register(ops.Exp, dtypes=FLOATS)
def exp(g: Graph, node: Node[ops.Exp]) -> Tensor:
    """`EXP` clamps its operand to 87 either way, and so gives neither 0, nor infinity, nor NaN."""
    return g.binary("POW", math.e, node.operands[0])


@EMITTERS.register(ops.Expm1, dtypes=FLOATS)
def expm1(g: Graph, node: Node[ops.Expm1]) -> Tensor:
    """Near zero, where `EXPM1` cancels, it is `2 * sinh(x / 2) * exp(x / 2)`."""
    (x,) = node.operands
    half = g.binary("MUL", x, 0.5)
    near_zero = g.binary("MUL", g.binary("MUL", g.unary("SINH", half), 2.0), g.binary("POW", math.e, half))
    elsewhere = g.binary("SUB", g.binary("POW", math.e, x), 1.0)
    return g.op("Select", g.binary("GREATER", 1.0, g.unary("ABS", x)), near_zero, elsewhere)


@EMITTERS.register(ops.Relu, ops.Clip, dtypes=FLOATS)
def clip(g: Graph, node: Node[ops.Relu | ops.Clip]) -> Tensor:
    """`ReLU` turns -inf into NaN. `ReLU6` drops NaN, so it serves only where none can be."""
    (x,), bounds = node.operands, (node.op.low, node.op.high) if isinstance(node.op, ops.Clip) else (0, math.inf)
    with np.errstate(over="ignore"):
        low, high = np.array(bounds).astype(np.float32).tolist()
    if g.is_packed(x):
        return g.op("ReLU6", x, main=mnn.Relu6(minValue=low, maxValue=high), packed=True)
    raised = g.binary("MAXIMUM", low, x)
    return raised if high == math.inf else g.binary("MINIMUM", high, raised)


@EMITTERS.register(ops.LeakyRelu, dtypes=FLOATS)
def leaky_relu(g: Graph, node: Node[ops.LeakyRelu]) -> Tensor:
    (x,) = node.operands
    return _keeping_nan(g, g.op("ReLU", x, main=mnn.Relu(slope=node.op.alpha), packed=g.is_packed(x)), x)


def _not_per_channel(node: Node[ops.PRelu]) -> str | None:
    x, slope = node.operands
    return "" if x.rank != 4 or per_channel(slope, x, 1) is None else None


@EMITTERS.register(ops.PRelu, dtypes=FLOATS, unless=_not_per_channel)
def prelu(g: Graph, node: Node[ops.PRelu]) -> Tensor:
    x, slope = node.operands
    main = mnn.PRelu(slopeCount=x.shape[1], slope=per_channel(slope, x, 1))
    return _keeping_nan(g, g.op("PReLU", x, main=main, packed=True), x)


@EMITTERS.register(ops.Elu, dtypes=FLOATS)
def elu(g: Graph, node: Node[ops.Elu]) -> Tensor:
    (x,) = node.operands
    return _keeping_nan(g, g.op("ELU", x, main=mnn.ELU(alpha=node.op.alpha)), x)


@EMITTERS.register(ops.Where)
def where(g: Graph, node: Node[ops.Where]) -> Tensor:
    condition, a, b = node.operands
    # The runtime tells from the second operand's size whether to broadcast the third.
    ready = b.shape in (a.shape, node.result.shape) or _is_scalar(a) or _is_scalar(b)
    return g.op("Select", condition, a, b if ready else g.op("BroadcastTo", b, g.op("Shape", a)))


def _rounded_to_half(g: Graph, x: Operand) -> Tensor:
    """Veltkamp's split keeps 11 bits. Below float16's normal range, adding 3/4 rounds to its fixed step."""
    size, spread = g.unary("ABS", x), g.binary("MUL", x, 2.0**13 + 1)
    normal = g.binary("SUB", spread, g.binary("SUB", spread, x))
    subnormal = g.binary("SUB", g.binary("ADD", x, 0.75), 0.75)
    finite = g.op("Select", g.binary("GREATER", _HALF_NORMAL, size), subnormal, normal)
    return g.op("Select", g.binary("GREATER_EQUAL", size, _HALF_LIMIT), g.binary("MUL", x, math.inf), finite)


@EMITTERS.register(
    ops.Cast, unless=lambda node: f"MNN cannot round to {node.op.dtype}" if node.op.dtype.is_carried else None
)
def cast(g: Graph, node: Node[ops.Cast]) -> Operand:
    (source,), dtype = node.operands, node.op.dtype
    if dtype == DType.BOOL:
        return g.binary("NOTEQUAL", source, 0.0 if source.dtype.is_float else 0)
    x = source if source.dtype.is_float == dtype.is_float else g.cast(source, dtype)
    if dtype in NUMBERS or np.can_cast(source.dtype.numpy, dtype.numpy):
        return x
    if dtype.is_float:
        return _rounded_to_half(g, x)
    limits = np.iinfo(dtype.numpy)
    if not limits.min:
        return g.binary("BITWISE_AND", x, limits.max)
    offset = g.binary("BITWISE_AND", g.binary("SUB", x, limits.min), limits.max - limits.min)
    return g.binary("ADD", offset, limits.min)
