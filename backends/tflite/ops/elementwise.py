"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.queries import may_be_nan
from irc.backends.refusals import scaled_elu
from irc.backends.tflite.model import EMITTERS, Subgraph, clamp_name
from irc.backends.tflite.ops.kernels import FLOAT, NARROW_NUMBERS, NUMBERS, NUMBERS_AND_BOOL, QUANTIZED
from irc.ir import DType, Node, Op, Value, ops
from irc.transforms.match import broadcasts_into

_BOOL, _INT32 = dtypes("bool"), dtypes("int32")
_CASTABLE = dtypes("bool int8 int16 int32 int64 uint8 uint16 uint32 float16 float32 float64")
_LEAST_LOGIT = -1e4  # its sigmoid is 0
_FUSING = {"ADD", "SUB", "MUL", "DIV"}
# RSQRT is left out, since XNNPACK makes it NaN at 0.
# The operator, its dtypes, and the highest rank at which it broadcasts.
_DIRECT: dict[type[Op], tuple[str, frozenset[DType], int]] = {
    ops.Add: ("ADD", NUMBERS, 6),
    ops.Sub: ("SUB", NUMBERS, 6),
    ops.Mul: ("MUL", NUMBERS, 6),
    ops.Div: ("DIV", FLOAT, 5),
    ops.TruncDiv: ("DIV", _INT32, 5),
    ops.FloorDiv: ("FLOOR_DIV", _INT32, 4),
    ops.Mod: ("FLOOR_MOD", NUMBERS, 4),
    ops.Pow: ("POW", FLOAT, 4),
    ops.Min: ("MINIMUM", NUMBERS | QUANTIZED, 5),
    ops.Max: ("MAXIMUM", NUMBERS | QUANTIZED, 5),
    ops.Atan2: ("ATAN2", FLOAT, -1),
    ops.And: ("LOGICAL_AND", _BOOL, 4),
    ops.Or: ("LOGICAL_OR", _BOOL, 4),
    ops.Xor: ("BITWISE_XOR", _INT32, 4),
    ops.ShiftRight: ("RIGHT_SHIFT", _INT32, 4),
    ops.Equal: ("EQUAL", NUMBERS_AND_BOOL, 4),
    ops.NotEqual: ("NOT_EQUAL", NUMBERS_AND_BOOL, 4),
    ops.Less: ("LESS", NUMBERS, 4),
    ops.LessEqual: ("LESS_EQUAL", NUMBERS, 4),
    ops.Greater: ("GREATER", NUMBERS, 4),
    ops.GreaterEqual: ("GREATER_EQUAL", NUMBERS, 4),
    ops.Where: ("SELECT_V2", NUMBERS_AND_BOOL | QUANTIZED, 5),
    ops.Not: ("LOGICAL_NOT", _BOOL, 0),
    ops.Neg: ("NEG", NUMBERS, 0),
    ops.Abs: ("ABS", NARROW_NUMBERS, 0),
    ops.Sign: ("SIGN", NARROW_NUMBERS, 0),
    ops.Sqrt: ("SQRT", FLOAT, 0),
    ops.Log: ("LOG", FLOAT, 0),
    ops.Floor: ("FLOOR", FLOAT, 0),
    ops.Ceil: ("CEIL", FLOAT, 0),
    ops.Round: ("ROUND", FLOAT, 0),
    ops.Sin: ("SIN", FLOAT, 0),
    ops.Cos: ("COS", FLOAT, 0),
    ops.Tanh: ("TANH", FLOAT, 0),
    ops.HardSwish: ("HARD_SWISH", FLOAT, 0),
}


def overbroadcasts(node: Node[Op]) -> str | None:
    fits = type(node.op) not in _DIRECT or node.result.rank <= _DIRECT[type(node.op)][2]
    return None if fits or len({x.shape for x in node.operands}) == 1 else "cannot broadcast at this rank"


def _extreme(g: Subgraph, operator: str, x: Value, y: Value) -> Value:
    """The kernels pass on a NaN in their second operand alone, and XNNPACK may swap two that broadcast."""
    if x.dtype.is_float and y.const is not None:
        x, y = y, x
    result = g.op(operator, x, y)
    keeps_order = x.shape == y.shape or (x.const is not None and x.const.size == 1)
    for operand in filter(may_be_nan, [x] if keeps_order else [x, y]):
        result = g.with_nans(result, operand)
    return result


def direct(g: Subgraph, node: Node[Op]) -> Value:
    operator = _DIRECT[type(node.op)][0]
    if operator in ("MINIMUM", "MAXIMUM"):
        return _extreme(g, operator, *node.operands)
    fused: dict[str, Any] = {"fused_activation_function": g.fuse_activation(node)} if operator in _FUSING else {}
    return g.op(operator, *node.operands, **fused)


for _op in _DIRECT:
    EMITTERS.register(_op, dtypes=_DIRECT[_op][1], unless=overbroadcasts)(direct)


@EMITTERS.register(ops.Exp, dtypes=FLOAT)
def exp(g: Subgraph, node: Node[ops.Exp]) -> Value:
    """XNNPACK's exp(NaN) is 0. A maximum brings the NaN back, and changes nothing else, since exp(x) > x."""
    return g.op("MAXIMUM", g.op("EXP", *node.operands), *node.operands)


@EMITTERS.register(ops.Sigmoid, dtypes=FLOAT)
def sigmoid(g: Subgraph, node: Node[ops.Sigmoid]) -> Value:
    """XNNPACK gives NaN below -1e27, which masked logits reach and the sums of a layer do not."""
    (x,) = node.operands
    if not x.producer(ops.Convolution, ops.Dense):
        x = g.op("MAXIMUM", np.array(_LEAST_LOGIT, np.float32), x)
    return g.op("LOGISTIC", x)


@EMITTERS.register(ops.Relu, ops.Clip, dtypes=FLOAT, unless=lambda node: None if clamp_name(node.op) else "")
def clamp(g: Subgraph, node: Node[Op]) -> Value:
    return g.op(str(clamp_name(node.op)), *node.operands)


@EMITTERS.register(ops.LeakyRelu, dtypes=FLOAT)
def leaky_relu(g: Subgraph, node: Node[ops.LeakyRelu]) -> Value:
    return g.op("LEAKY_RELU", *node.operands, alpha=node.op.alpha)


def _grows_input(node: Node[ops.PRelu]) -> str | None:
    x, slope = node.operands
    return None if x.rank <= 4 and broadcasts_into(slope, x) else ""


@EMITTERS.register(ops.PRelu, dtypes=FLOAT, unless=_grows_input)
def prelu(g: Subgraph, node: Node[ops.PRelu]) -> Value:
    return g.op("PRELU", *node.operands)


@EMITTERS.register(ops.Elu, dtypes=FLOAT, unless=scaled_elu)
def elu(g: Subgraph, node: Node[ops.Elu]) -> Value:
    return g.op("ELU", *node.operands)


@EMITTERS.register(ops.Gelu, dtypes=FLOAT)
def gelu(g: Subgraph, node: Node[ops.Gelu]) -> Value:
    return g.op("GELU", *node.operands, approximate=node.op.approximate)


def _uncastable(node: Node[ops.Cast]) -> str | None:
    lacking = {node.op.dtype, DType.of(node.operands[0].dtype.numpy)} - _CASTABLE
    return f"the runtime cannot cast {min(lacking)}" if lacking else None


@EMITTERS.register(ops.Cast, unless=_uncastable)
def cast(g: Subgraph, node: Node[ops.Cast]) -> Value:
    return g.op("CAST", *node.operands)


@EMITTERS.register(ops.Random, unless=lambda node: None if node.op.dtype == DType.FLOAT32 else "only float32 is drawn")
def random(g: Subgraph, node: Node[ops.Random]) -> Value:
    operator = "RANDOM_UNIFORM" if node.op.distribution == "uniform" else "RANDOM_STANDARD_NORMAL"
    return g.op(operator, g.sizes(node.operands[0]))
