"""The LSTM that dynamic quantisation makes. It quantises its state anew at each step, so it is no `lstm` op."""

from __future__ import annotations

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.quantized import dynamic_product
from irc.frontends.onnx.contrib.table import contrib, require_defaults, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.recurrent import reversals_of
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import filled, stack
from irc.ir.sizes import size_of


@contrib("DynamicQuantizeLSTM", inputs=12, attributes=["direction", "hidden_size", "input_forget"])
def dynamic_quantize_lstm(b: Builder, node: SourceNode) -> list[Value]:
    require_defaults(node, input_forget=0)
    if node.optional(7):
        raise Unsupported("irc lowers it only without peepholes")
    layers = [_direction(b, node, index, reverse) for index, reverse in enumerate(reversals_of(node))]
    outputs, hidden, cells = zip(*layers, strict=True)
    return [stack(b, outputs, 1), stack(b, hidden, 0), stack(b, cells, 0)]


def _direction(b: Builder, node: SourceNode, index: int, reverse: bool) -> list[Value]:
    """The hidden state of every step, then the last hidden state and cell."""

    def part(position: int) -> Value:
        return b.emit(ops.Gather(0), node.input(position), np.int64(index))

    def zeros(*leading: int | Value) -> Value:
        return filled(b, [*leading, b.size(x, 1), hidden], 0, x.dtype)

    def step(count: Value, outputs: Value, h: Value, c: Value) -> list[Value]:
        time = b.sub(b.sub(steps, 1), count) if reverse else count
        gates = b.add(b.emit(ops.Gather(0), projected, time), dynamic_product(b, h, *recurrence))
        i, o, f, g = b.emit_all(ops.Split(1), gates, b.sizes([hidden] * 4))
        i, o, f = (b.emit(ops.Sigmoid(), gate) for gate in (i, o, f))
        next_c = b.add(b.mul(f, c), b.mul(i, b.emit(ops.Tanh(), g)))
        shown = next_h = b.mul(o, b.emit(ops.Tanh(), next_c))
        if lengths:
            live = b.emit(ops.Less(), time, lengths)
            shown, next_h, next_c = b.where(live, next_h, 0), b.where(live, next_h, h), b.where(live, next_c, c)
        outputs = standard(b, "ScatterND", outputs, b.reshape(time, [1, 1]), b.unsqueeze(shown, [0]))
        return [b.add(count, 1), outputs, next_h, next_c]

    x, hidden, lengths = node.input(), node["hidden_size"], node.optional(4)
    lengths = lengths and b.unsqueeze(b.cast(lengths, DType.INT64), [1])
    steps, recurrence = size_of(b, x, 0), (part(2), part(10), part(11))
    projected = dynamic_product(b, x, part(1), part(8), part(9))
    if node.optional(3):
        projected = b.add(projected, b.emit(ops.ReduceSum((0,)), b.reshape(part(3), [2, -1])))
    states = [part(position) if node.optional(position) else zeros() for position in (5, 6)]
    initial = [b.const(0, DType.INT64), zeros(b.size(x, 0)), *states]
    return b.while_(initial, lambda count, *_: b.emit(ops.Less(), count, steps), step)[1:]
