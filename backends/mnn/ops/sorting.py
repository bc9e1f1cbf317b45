"""`top_k`. MNN's kernel puts equal elements in any order, so it is given keys that all differ.

Its suppression has the same fault. That gets no emitter, and so becomes the shared decomposition's loop.
"""

from __future__ import annotations

import math

from irc.backends.mnn.net import EMITTERS, Graph, Operand, Tensor
from irc.backends.mnn.tensors import INT32, MAX_ELEMENTS, NUMBERS, data_type
from irc.formats import mnn
from irc.ir import DType, Node, Value, ops

# A key holds two numbers below k, in 16 bits each.
_HALF = 16
_MAX_SORTED = 2**_HALF
_POSITION_BITS = (MAX_ELEMENTS - 1).bit_length()


def _unfit(node: Node[ops.TopK]) -> str | None:
    k = node.operands[1].const
    if k is not None and k > _MAX_SORTED:
        return f"MNN can put at most {_MAX_SORTED} elements in a stable order"
    return None if node.op.axis == node.operands[0].rank - 1 else ""


def _smallest(g: Graph, x: Operand, k: Operand, dtype: DType = DType.INT32) -> list[Tensor]:
    """Not the largest, since for k = 1 that kernel rounds integers."""
    return g.op_all("TopKV2", 2, x, k, main=mnn.TopKV2(T=data_type(dtype), sorted=True, largest=False))


def _keys(g: Graph, x: Value, largest: bool) -> Operand:
    """Keys of which the smallest are wanted. NaN counts as infinite."""
    if not x.dtype.is_float:
        return g.binary("BITWISE_XOR", x, -1) if largest else x
    ordered = g.op("Select", g.binary("NOTEQUAL", x, x), math.inf, x)
    return g.unary("NEG", ordered) if largest else ordered


def _checked(g: Graph, k: Value) -> Operand:
    """A run with too large a `k` fails, at a reshape of two elements to one."""
    if g.ranges[k].high <= _MAX_SORTED:
        return k
    count = g.binary("ADD", g.binary("GREATER", g.unsqueeze(k, 0), _MAX_SORTED), 1)
    return g.reshape(g.op("BroadcastTo", k, count), [])


@EMITTERS.register(ops.TopK, dtypes=NUMBERS, unless=_unfit)
def top_k(g: Graph, node: Node[ops.TopK]) -> list[Tensor]:
    x, axis = node.operands[0], node.op.axis
    keys, k = _keys(g, x, node.op.largest), _checked(g, node.operands[1])

    # Which elements: all that beat the last one, then the earliest of its equals. Each kind comes in order of position.
    ordered, _ = _smallest(g, keys, k, x.dtype)
    last = g.op("GatherV2", ordered, g.unsqueeze(g.binary("SUB", k, 1), 0), axis)
    last = g.op("BroadcastTo", last, g.op("Shape", x))
    kind = g.binary("ADD", g.binary("GREATER_EQUAL", keys, last), g.binary("GREATER", keys, last))
    positions = g.counting(g.size(x, axis), g.ranges.count(x, [axis]).high)
    _, chosen = _smallest(g, g.binary("ADD", g.binary("LEFTSHIFT", kind, _POSITION_BITS), positions), k)

    # In which order: by the rank of the value, then by the slot among the chosen.
    ordered, slots = _smallest(g, g.op("GatherElements", keys, chosen, axis), k, x.dtype)
    earlier = g.binary("MAXIMUM", g.op("Range", -1, g.binary("SUB", k, 1), 1), 0)
    is_new = g.binary("NOTEQUAL", ordered, g.op("GatherV2", ordered, earlier, axis))
    ranks = g.op("CumSum", is_new, axis, main=mnn.CumSum(exclusive=False, reverse=False))
    unsigned = g.binary("BITWISE_OR", g.binary("LEFTSHIFT", ranks, _HALF), slots)
    pairs, _ = _smallest(g, g.binary("BITWISE_XOR", unsigned, int(INT32.low)), k)
    indices = g.op("GatherElements", chosen, g.binary("BITWISE_AND", pairs, _MAX_SORTED - 1), axis)
    return [g.op("GatherElements", x, indices, axis), indices]
