"""Arithmetic, logic and activations."""

from __future__ import annotations

import functools
import itertools

from irc.backends.emitters import dtypes
from irc.backends.graphdef.graph import EMITTERS, Graph, Tensor, stored_dtype
from irc.backends.graphdef.signatures import BOOL, COMPLEX, FLOATS, INTEGERS, NUMBERS, REALS, SIGNED
from irc.backends.queries import broadcast_shape, is_natural
from irc.backends.refusals import scaled_elu
from irc.ir import DType, Node, Op, ops

_MAX_BROADCAST_RUNS = 5


def _broadcasts_too_finely(node: Node[Op]) -> str | None:
    """The kernels merge neighbouring axes that broadcast alike, and take only so many of those runs."""
    shapes = [broadcast_shape(value, node.result.rank) for value in node.operands]
    patterns = [tuple(size == 1 for size in sizes) for sizes in zip(*shapes, strict=True) if set(sizes) != {1}]
    runs = len(list(itertools.groupby(patterns)))
    if runs > _MAX_BROADCAST_RUNS:
        return f"its operands broadcast in over {_MAX_BROADCAST_RUNS} runs of axes"
    return None


_same = functools.partial(EMITTERS.register_by_name, unless=_broadcasts_too_finely)
_INEXACT = FLOATS | COMPLEX
_same(NUMBERS, AddV2=ops.Add, Sub=ops.Sub, Mul=ops.Mul)
_same(NUMBERS | BOOL, Equal=ops.Equal, NotEqual=ops.NotEqual, SelectV2=ops.Where)
_same(REALS, Minimum=ops.Min, Maximum=ops.Max, FloorMod=ops.Mod, Relu=ops.Relu)
_same(REALS, Less=ops.Less, LessEqual=ops.LessEqual, Greater=ops.Greater, GreaterEqual=ops.GreaterEqual)
_same(INTEGERS, FloorDiv=ops.FloorDiv, TruncateDiv=ops.TruncDiv, LeftShift=ops.ShiftLeft, RightShift=ops.ShiftRight)
_same(dtypes("float32 float64 int32 int64"), TruncateMod=ops.Rem)
_same(_INEXACT | SIGNED, Neg=ops.Neg, Sign=ops.Sign)
_same(_INEXACT, RealDiv=ops.Div, Reciprocal=ops.Reciprocal, Sqrt=ops.Sqrt, Exp=ops.Exp, Log=ops.Log)
_same(FLOATS, Rsqrt=ops.Rsqrt, Expm1=ops.Expm1, Log1p=ops.Log1p, Erf=ops.Erf, Erfc=ops.Erfc)
_same(FLOATS, Floor=ops.Floor, Ceil=ops.Ceil)
_same(FLOATS, Sin=ops.Sin, Cos=ops.Cos, Tan=ops.Tan, Asin=ops.Asin, Acos=ops.Acos, Atan=ops.Atan, Atan2=ops.Atan2)
_same(FLOATS, Sinh=ops.Sinh, Cosh=ops.Cosh, Tanh=ops.Tanh, Asinh=ops.Asinh, Acosh=ops.Acosh, Atanh=ops.Atanh)
_same(FLOATS, IsNan=ops.IsNan, IsInf=ops.IsInf, Sigmoid=ops.Sigmoid, Softplus=ops.Softplus, LeakyRelu=ops.LeakyRelu)
_same(dtypes("float32 float64"), Rint=ops.Round)


def _unusual_pow(node: Node[ops.Pow]) -> str | None:
    """The kernel fails on a negative power of an integer."""
    is_known = not node.result.dtype.is_integer or is_natural(node.operands[1])
    return _broadcasts_too_finely(node) if is_known else ""


EMITTERS.register_by_name(_INEXACT | SIGNED, unless=_unusual_pow, Pow=ops.Pow)


@EMITTERS.register(ops.Abs, dtypes=_INEXACT | SIGNED)
def abs_(g: Graph, node: Node[ops.Abs]) -> Tensor:
    (x,) = node.operands
    return g.add("ComplexAbs", x, Tout=node.result.dtype) if x.dtype in COMPLEX else g.add("Abs", x)


@EMITTERS.register(ops.Real, ops.Imag, ops.Complex)
def complex_parts(g: Graph, node: Node[Op]) -> Tensor:
    return g.add(type(node.op).__name__, *node.operands, Tout=node.result.dtype)


@EMITTERS.register(ops.And, ops.Or, ops.Xor, ops.Not, unless=_broadcasts_too_finely)
def logic(g: Graph, node: Node[Op]) -> Tensor:
    name = type(node.op).__name__
    if node.result.dtype == DType.BOOL:
        return g.add("NotEqual" if name == "Xor" else f"Logical{name}", *node.operands)
    return g.add("Invert" if name == "Not" else f"Bitwise{name}", *node.operands)


@EMITTERS.register(ops.Clip, dtypes=FLOATS, unless=lambda node: None if node.op == ops.Clip(0, 6) else "")
def relu6(g: Graph, node: Node[ops.Clip]) -> Tensor:
    return g.add("Relu6", *node.operands)


@EMITTERS.register(ops.Elu, dtypes=FLOATS, unless=scaled_elu)
def elu(g: Graph, node: Node[ops.Elu]) -> Tensor:
    return g.add("Elu", *node.operands)


def _lacks_target(node: Node[ops.Cast]) -> str | None:
    return None if stored_dtype(node.op.dtype) == node.op.dtype else f"to {node.op.dtype}"


@EMITTERS.register(ops.Cast, unless=_lacks_target)
def cast(g: Graph, node: Node[ops.Cast]) -> Tensor:
    x, dtype = g.tensor(node.operands[0]), node.op.dtype
    return x if x.kind == dtype else g.add("Cast", x, DstT=dtype)


@EMITTERS.register(ops.BitCast, unless=lambda node: None if {node.operands[0].dtype, node.op.dtype} <= NUMBERS else "")
def bitcast(g: Graph, node: Node[ops.BitCast]) -> Tensor:
    return g.add("Bitcast", *node.operands, type=node.op.dtype)


def _not_plain_qvalues(node: Node[ops.Dequantize]) -> str | None:
    is_plain = len(node.operands) == 2 and not node.op.block and node.operands[1].const is not None
    return None if is_plain and node.result.dtype == DType.FLOAT32 else ""


@EMITTERS.register(ops.Dequantize, unless=_not_plain_qvalues)
def dequantize(g: Graph, node: Node[ops.Dequantize]) -> Tensor:
    """Compressed weights stay small in the file; TensorFlow expands them once, when it loads the graph."""
    qvalues, scale = node.operands
    assert scale.const is not None
    factors = scale.const.reshape(-1, *[1] * (qvalues.rank - 1 - node.op.axis)) if scale.rank else scale.const
    return g.add("Mul", g.add("Cast", qvalues, DstT=DType.FLOAT32), factors)
