"""Random numbers, which follow PyTorch's distributions but not its generator, and dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value, reshaping
from irc.frontends.pytorch.ops.common import batched
from irc.frontends.pytorch.ops.shape import broadcast_together
from irc.ir import DType, Value, ops
from irc.ir.builder import Sizes
from irc.ir.compositions import draw_classes
from irc.ir.sizes import as_size, sizes_of

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to, and alpha dropout drops to


def _draw(b: FormulaBuilder, like: Value | Sequence[Size], dtype: DType, normal: bool = False) -> Value:
    sizes: Sizes = b.shape(like) if isinstance(like, Value) else like
    return b.emit(
        ops.Random("normal" if normal else "uniform", dtype if dtype.is_float else DType.FLOAT32), b.sizes(sizes)
    )


@LOWERINGS.register("rand", "randn", "rand_like", "randn_like")
def standard(b: FormulaBuilder, like: Value | Sequence[Size], /, node: SourceNode) -> Value:
    return _draw(b, like, node.dtype, normal=node.op.startswith("randn"))


@LOWERINGS.register("uniform")
def uniform(b: FormulaBuilder, x: Value, from_: float = 0, to: float = 1) -> Value:
    return b.add(b.mul(_draw(b, x, x.dtype), to - from_), from_)


@LOWERINGS.register("normal", "normal_functional")
def normal(
    b: FormulaBuilder, node: SourceNode,
    x: Value | None = None, mean: Scalar = 0, std: Scalar = 1, size: Sequence[Size] | None = None,
) -> Value:  # fmt: skip
    mean, std = broadcast_together(b, [node.cast(mean), node.cast(std)])
    return b.add(b.mul(_draw(b, x or (mean if size is None else size), node.dtype, normal=True), std), mean)


@LOWERINGS.register("log_normal")
def log_normal(b: FormulaBuilder, x: Value, node: SourceNode, mean: float = 1, std: float = 2) -> Value:
    return b.exp(normal(b, node, x, mean, std))


@LOWERINGS.register("exponential")
def exponential(b: FormulaBuilder, x: Value, lambd: float = 1) -> Value:
    return b.div(b.log1p(b.neg(_draw(b, x, x.dtype))), -lambd)


@LOWERINGS.register("geometric")
def geometric(b: FormulaBuilder, x: Value, p: float) -> Value:
    return b.add(b.floor(exponential(b, x, -math.log1p(-p))), 1)


@LOWERINGS.register("cauchy")
def cauchy(b: FormulaBuilder, x: Value, median: float = 0, sigma: float = 1) -> Value:
    return b.add(b.mul(b.tan(uniform(b, x, -math.pi / 2, math.pi / 2)), sigma), median)


@LOWERINGS.register("bernoulli")
def bernoulli(b: FormulaBuilder, x: Value, node: SourceNode, p: Scalar | None = None) -> Value:
    """Without `p`, the chances are `x`, unless it is to be filled."""
    chances = p if p is not None else x if node.source.overload == "default" else 0.5
    drawn = _draw(b, x, x.dtype)
    return b.less(drawn, as_value(b, chances, drawn.dtype))


@LOWERINGS.register("randint", "randint_like")
def randint(b: FormulaBuilder, high: Size, low: Size = 0, x: Value | None = None, size: Sequence[Size] = ()) -> Value:
    span = b.cast(b.sub(high, low), DType.FLOAT64)
    return b.add(b.cast(b.mul(_draw(b, x or size, DType.FLOAT64), span), DType.INT64), low)


@LOWERINGS.register("randperm")
def randperm(b: FormulaBuilder, n: Size) -> Value:
    return b.emit_all(ops.TopK(0), _draw(b, [n], DType.FLOAT64), as_size(b, n))[1]


@LOWERINGS.register("multinomial")
def multinomial(b: FormulaBuilder, x: Value, num_samples: Size, replacement: bool = False) -> Value:
    """Without replacement, the classes are those whose exponential clocks ring first."""
    if replacement:
        return batched(b, x, 2, lambda rows: draw_classes(b, b.log(rows), num_samples))
    return b.emit_all(ops.TopK(x.rank - 1), b.div(x, exponential(b, x)), as_size(b, num_samples))[1]


@reshaping("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(b: FormulaBuilder, x: Value, p: float, train: bool | None, node: SourceNode) -> Value:
    return native_dropout(b, x, p, train, node)[0] if train and p else x


@LOWERINGS.register("native_dropout")
def native_dropout(b: FormulaBuilder, x: Value, p: float, train: bool | None, node: SourceNode) -> list[Value]:
    if train is False:
        return [x, b.expand_as(b.const(True), x)]
    sizes = [*sizes_of(b, x, 0, 2), *[1] * (x.rank - 2)] if node.op.startswith("feature") else sizes_of(b, x)
    kept = b.greater_equal(_draw(b, sizes, x.dtype), p)
    if p == 1:
        return [b.mul(x, 0), kept]
    if "alpha" not in node.op:
        return [b.mul(x, b.div(b.cast(kept, x.dtype), 1 - p)), kept]
    scale = 1 / math.sqrt((_SELU_FLOOR**2 * p + 1) * (1 - p))  # keeps the variance
    return [b.mul(b.sub(b.where(kept, x, _SELU_FLOOR), _SELU_FLOOR * p), scale), kept]


@LOWERINGS.register("rrelu", "rrelu_with_noise_functional")
def rrelu(
    b: FormulaBuilder, x: Value, noise: Value | None = None,
    lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False,
) -> Value:  # fmt: skip
    if training:
        return b.emit(ops.PRelu(), x, uniform(b, x, lower, upper))
    return b.emit(ops.LeakyRelu((lower + upper) / 2), x)
