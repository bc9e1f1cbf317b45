"""Ops that build a tensor from sizes or bounds."""

from __future__ import annotations

from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.frontends.tensorflow.ops.common import as_vector
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import filled
from irc.ir.sizes import positions


@lowering("Fill")
def fill(b: Builder, node: SourceNode, sizes: Value, value: Value) -> Value:
    return b.expand(b.reshape(value, []), as_vector(b, sizes))


@lowering("Empty")
def empty(b: Builder, node: SourceNode, sizes: Value) -> Value:
    return filled(b, sizes, 0, node.dtype("dtype"))


@lowering("ZerosLike", "OnesLike")
def fill_like(b: Builder, node: SourceNode, x: Value) -> Value:
    return filled(b, b.shape(x), int(node.op == "OnesLike"), x.dtype)


@lowering("Range")
def range_(b: Builder, node: SourceNode, start: Value, stop: Value, step: Value) -> Value:
    return b.emit(ops.Range(), *(b.reshape(bound, []) for bound in (start, stop, step)))


@lowering("LinSpace")
def lin_space(b: Builder, node: SourceNode, start: Value, stop: Value, count: Value) -> Value:
    steps = b.emit(ops.Max(), b.sub(b.cast(count, DType.INT64), 1), 1)
    numbers = positions(b, count)
    line = b.add(start, b.mul(b.div(b.sub(stop, start), b.cast(steps, start.dtype)), b.cast(numbers, start.dtype)))
    return b.where(b.emit(ops.Equal(), numbers, steps), stop, line)
