"""Integer arithmetic. On x86 several of MNN's kernels go through float32, and others trap or leave the result open."""

from __future__ import annotations

from irc.backends.mnn.net import EMITTERS, Graph, Operand, Tensor
from irc.backends.mnn.tensors import EXACT_IN_FLOAT, INT32, INTEGERS
from irc.ir import DType, Node, Op, ops
from irc.transforms.ranges import Interval

_SHIFTS = Interval(0, 31)
# MOD follows the divisor's sign for integers, and the dividend's for floats.
_DIVISIONS: dict[type[Op], str] = {ops.TruncDiv: "REALDIV", ops.FloorDiv: "FLOORDIV", ops.Mod: "MOD"}


def _product(g: Graph, a: Operand, b: Operand) -> Tensor:
    """The wrapping product of two tensors of one shape. Unlike `MUL`, a reduction multiplies integers as such."""
    pair = g.concat([g.unsqueeze(a, 0), g.unsqueeze(b, 0)], 0)
    return g.reduce("PROD", pair, 0, DType.INT32, keepdims=False)


def mul(g: Graph, node: Node[Op]) -> Tensor:
    if g.ranges[node.result].within(EXACT_IN_FLOAT):
        return g.binary("MUL", *node.operands)
    return _product(g, *g.broadcast(node))


def extreme(g: Graph, node: Node[Op]) -> Tensor:
    is_max = isinstance(node.op, ops.Max)
    if g.ranges[node.result].within(EXACT_IN_FLOAT):
        return g.binary("MAXIMUM" if is_max else "MINIMUM", *node.operands)
    a, b = g.broadcast(node)
    return g.op("Select", g.binary("GREATER", a, b), *((a, b) if is_max else (b, a)))


def power(g: Graph, node: Node[Op]) -> Tensor:
    """`POW` goes through float64, which is right unless the result wraps. Then it is found by repeated squaring."""
    direct, exponents = g.binary("POW", *node.operands), g.ranges[node.operands[1]]
    if g.ranges[node.result].magnitude < INT32.high:
        return direct
    square, exponent = g.broadcast(node)
    result = g.op("Select", g.binary("BITWISE_AND", exponent, 1), square, g.op("BroadcastTo", 1, g.op("Shape", square)))
    for bit in range(1, int(min(max(exponents.high, 0), INT32.high)).bit_length()):
        square = _product(g, square, square)
        result = g.op("Select", g.binary("BITWISE_AND", exponent, 1 << bit), _product(g, result, square), result)
    return g.op("Select", g.binary("GREATER", 0, exponent), direct, result) if exponents.low < 0 else result


@EMITTERS.register(*_DIVISIONS, dtypes=INTEGERS)
def divide(g: Graph, node: Node[Op]) -> Tensor:
    """A divisor of 0, or of -1 under the lowest int32, would kill the process. Both give `a * b` as the quotient."""
    operation = _DIVISIONS[type(node.op)]
    dividends, divisors = (g.ranges[x] for x in node.operands)
    if 0 not in divisors and (-1 not in divisors or dividends.low > INT32.low):
        return g.binary(operation, *node.operands)
    a, b = g.broadcast(node)
    is_safe = g.binary("BITWISE_AND", g.binary("ADD", b, 1), ~1)
    result = g.binary(operation, a, g.op("Select", is_safe, b, 1))
    if operation == "MOD":
        return result
    return g.op("Select", is_safe, result, g.binary("BITWISE_AND", g.binary("SUB", 0, a), b))


@EMITTERS.register(ops.ShiftLeft, ops.ShiftRight, dtypes=INTEGERS)
def shift(g: Graph, node: Node[Op]) -> Tensor:
    """The processor reads only five bits of the count."""
    is_left = isinstance(node.op, ops.ShiftLeft)
    operation = "LEFTSHIFT" if is_left else "RIGHTSHIFT"
    if g.ranges[node.operands[1]].within(_SHIFTS):
        return g.binary(operation, *node.operands)
    x, count = g.broadcast(node)
    shifted_out = g.binary("BITWISE_AND", x, 0) if is_left else g.binary(operation, x, 31)
    return g.op("Select", g.binary("BITWISE_AND", count, ~31), shifted_out, g.binary(operation, x, count))
