"""Random numbers. They follow TensorFlow's distributions, not its streams, so seeds are ignored."""

from __future__ import annotations

from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import draw_classes

INPUT_RANKS["Multinomial"] = {0: 2, 1: 0}


@lowering("RandomUniform", "RandomStandardNormal")
def random(b: Builder, node: SourceNode, sizes: Value) -> Value:
    return b.emit(ops.Random("uniform" if node.op == "RandomUniform" else "normal", node.dtype("dtype")), sizes)


@lowering("RandomUniformInt")
def random_integers(b: Builder, node: SourceNode, sizes: Value, low: Value, high: Value) -> Value:
    span = b.sub(b.cast(high, DType.FLOAT64), b.cast(low, DType.FLOAT64))
    offsets = b.mul(b.emit(ops.Random("uniform", DType.FLOAT64), sizes), span)
    return b.cast(b.add(b.cast(offsets, DType.INT64), b.cast(low, DType.INT64)), low.dtype)


@lowering("TruncatedNormal")
def truncated_normal(b: Builder, node: SourceNode, sizes: Value) -> list[Value]:
    """Draws again for as long as any number lies two deviations out."""
    draw = ops.Random("normal", node.dtype("dtype"))

    def outside(x: Value) -> Value:
        return b.emit(ops.GreaterEqual(), b.emit(ops.Abs(), x), 2)

    return b.while_(
        [b.emit(draw, sizes)],
        lambda x: b.emit(ops.ReduceMax(tuple(range(x.rank))), outside(x)),
        lambda x: [b.where(outside(x), b.emit(draw, b.shape(x)), x)],
    )


@lowering("Multinomial")
def multinomial(b: Builder, node: SourceNode, logits: Value, count: Value) -> Value:
    return b.cast(draw_classes(b, logits, count), node.dtype("output_dtype", DType.INT64))
