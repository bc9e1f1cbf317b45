"""Arithmetic, logic and activations."""

from __future__ import annotations

import math

from irc.backends.emitters import dtypes
from irc.backends.onnx.graph import EMITTERS, SMALL, Graph, Tensor
from irc.backends.onnx.kernels import ARITHMETIC, BOOL, BYTES, COMMON, FLOATS, INTEGERS, NUMBERS, PLAIN, SINGLE
from irc.backends.queries import is_natural
from irc.formats.onnx import DTYPE_CODES
from irc.ir import DType, Node, Op, ops
from irc.runtime.reference.cast import unpack
from irc.transforms.match import broadcasts_into

_same = EMITTERS.register_by_name
_same(ARITHMETIC, Add=ops.Add, Sub=ops.Sub, Mul=ops.Mul, Div=ops.TruncDiv)
_same(ARITHMETIC | BYTES, Min=ops.Min, Max=ops.Max)
_same(COMMON, Neg=ops.Neg)
_same(FLOATS, Pow=ops.Pow)  # the runtime would take a power of integers through float64
_same(NUMBERS, Abs=ops.Abs, Sign=ops.Sign)
_same(NUMBERS, Less=ops.Less, LessOrEqual=ops.LessEqual, Greater=ops.Greater, GreaterOrEqual=ops.GreaterEqual)
_same(PLAIN, Equal=ops.Equal)
_same(FLOATS, Div=ops.Div, Reciprocal=ops.Reciprocal, Sqrt=ops.Sqrt, Exp=ops.Exp, Log=ops.Log, IsNaN=ops.IsNan)
_same(FLOATS, Floor=ops.Floor, Ceil=ops.Ceil, Round=ops.Round, Sin=ops.Sin, Cos=ops.Cos, Tanh=ops.Tanh)
_same(FLOATS, Relu=ops.Relu, Sigmoid=ops.Sigmoid)
_same(SINGLE, Erf=ops.Erf, Tan=ops.Tan, Asin=ops.Asin, Acos=ops.Acos, Atan=ops.Atan, Sinh=ops.Sinh, Cosh=ops.Cosh)
_same(SINGLE, Asinh=ops.Asinh, Acosh=ops.Acosh, Atanh=ops.Atanh, Softplus=ops.Softplus, HardSwish=ops.HardSwish)
_same(SINGLE, LeakyRelu=ops.LeakyRelu, Elu=ops.Elu, HardSigmoid=ops.HardSigmoid)
_same(dtypes("float32 float64"), IsInf=ops.IsInf)
_same(COMMON | dtypes("uint8"), Where=ops.Where)


@EMITTERS.register(ops.Not, unless=lambda node: None if node.result.dtype == DType.BOOL else "")
def logical_not(g: Graph, node: Node[ops.Not]) -> Tensor:
    return g.add("Not", *node.operands)


@EMITTERS.register(ops.And, ops.Or, ops.Xor, dtypes=BOOL | INTEGERS)
def logic(g: Graph, node: Node[ops.Binary]) -> Tensor:
    name = node.op.name.title()
    return g.add(f"Bitwise{name}" if node.result.dtype.is_integer else name, *node.operands)


@EMITTERS.register(ops.ShiftLeft, ops.ShiftRight, dtypes=INTEGERS)
def shift(g: Graph, node: Node[ops.Binary]) -> Tensor:
    return g.add("BitShift", *node.operands, direction="LEFT" if isinstance(node.op, ops.ShiftLeft) else "RIGHT")


def _may_be_negative(node: Node[Op]) -> str | None:
    return None if all(map(is_natural, node.operands)) else ""


@EMITTERS.register(ops.FloorDiv, dtypes=ARITHMETIC, unless=_may_be_negative)
def floor_div(g: Graph, node: Node[ops.FloorDiv]) -> Tensor:
    return g.add("Div", *node.operands)


@EMITTERS.register(ops.Mod, dtypes=INTEGERS)
def mod(g: Graph, node: Node[ops.Mod]) -> Tensor:
    return g.add("Mod", *node.operands)


@EMITTERS.register(ops.Rem, dtypes=NUMBERS - dtypes("int64 uint64"))  # the runtime would round those to float64
def rem(g: Graph, node: Node[ops.Rem]) -> Tensor:
    return g.add("Mod", *node.operands, fmod=1)


@EMITTERS.register(ops.Clip, dtypes=FLOATS)
def clip(g: Graph, node: Node[ops.Clip]) -> Tensor:
    # A bound that is left out is the largest finite number, so an infinite one is written.
    (x,), op = node.operands, node.op
    if op.high == math.inf:
        return g.add("Max", x, g.const(op.low, x.dtype))
    return g.add("Clip", x, g.const(op.low, x.dtype), g.const(op.high, x.dtype))


@EMITTERS.register(ops.PRelu, dtypes=SINGLE, unless=lambda node: None if broadcasts_into(*node.operands[::-1]) else "")
def prelu(g: Graph, node: Node[ops.PRelu]) -> Tensor:
    return g.add("PRelu", *node.operands)


@EMITTERS.register(ops.Gelu, dtypes=SINGLE)
def gelu(g: Graph, node: Node[ops.Gelu]) -> Tensor:
    return g.add("Gelu", *node.operands, approximate="tanh" if node.op.approximate else None)


@EMITTERS.register(ops.Cast)
def cast(g: Graph, node: Node[ops.Cast]) -> Tensor:
    (x,), dtype = node.operands, node.op.dtype
    source = g.tensor(x)
    if x.dtype.is_float and dtype.is_integer and dtype.is_carried:
        source = g.add("Cast", x, to=DTYPE_CODES[DType.INT32])  # the runtime would round, not truncate
    saturate = 0 if dtype.startswith("float8") else None
    rounding = "nearest" if dtype == DType.FLOAT8E8M0 else None
    return g.add("Cast", source, to=DTYPE_CODES[dtype], saturate=saturate, round_mode=rounding)


@EMITTERS.register(ops.Unpack, unless=lambda node: "" if node.operands[0].const is None else None)
def unpacked(g: Graph, node: Node[ops.Unpack]) -> Tensor:
    """ONNX has these types itself, and packs them in the same way, but with no gaps between rows."""
    bits = node.operands[0].const
    assert bits is not None
    if bits.size > SMALL and not node.op.padding:
        return Tensor(type=node.result.type, bits=ops.Constant(bits))
    return g.const(unpack(bits, **node.op.attributes()), node.op.dtype)


@EMITTERS.register(ops.BitCast, unless=lambda node: None if {node.operands[0].dtype, node.op.dtype} <= NUMBERS else "")
def bitcast(g: Graph, node: Node[ops.BitCast]) -> Tensor:
    return g.add("BitCast", *node.operands, to=DTYPE_CODES[node.op.dtype])
