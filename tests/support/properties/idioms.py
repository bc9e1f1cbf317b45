"""Steps that spell out what the optimiser recognises, often with a slip that makes it something else."""

import math

import numpy as np

from irc.ir import ops
from tests.support.properties.steps import computed_size


def _slips(g):
    return g.number(0, 7) == 7


def _about(g, number):
    return number * 1.25 if _slips(g) else number


def _product(g, *factors):
    """The factors multiplied in some order."""
    factors = list(factors)
    result = factors.pop(g.choice(*(i for i, factor in enumerate(factors) if not isinstance(factor, float))))
    while factors:
        result = g.b.mul(result, factors.pop(g.number(0, len(factors) - 1)))
    return result


def _shared(g, value):
    """Let later steps read an intermediate value."""
    if _slips(g):
        g.pool.append(value)
    return value


def gelu(g, x):
    b = g.b
    if g.flag():
        gate = b.add(b.emit(ops.Erf(), b.div(x, _about(g, math.sqrt(2)))), _about(g, 1.0))
    elif g.flag():
        gate = b.sub(1.0, b.emit(ops.Erf(), b.mul(x if _slips(g) else b.emit(ops.Neg(), x), math.sqrt(0.5))))
    else:
        cubic = b.add(x, _product(g, x, x, x, _about(g, 0.044715)))
        gate = b.add(b.emit(ops.Tanh(), b.mul(cubic, _about(g, math.sqrt(2 / math.pi)))), 1.0)
    return _product(g, x, _shared(g, gate), _about(g, 0.5))


def gated(g, x):
    b = g.b
    if g.flag():
        return _product(g, x, b.emit(ops.Sigmoid(), b.mul(x, _about(g, 1.0))))
    ramp = b.emit(ops.Clip(0, _about(g, 6)), b.add(x, _about(g, 3.0)))
    return _product(g, _shared(g, ramp), _about(g, 1 / 6), *([x] if g.flag() else []))


def leaky(g, x):
    b, slope = g.b, g.parameter(x)
    match g.number(0, 3):
        case 0:
            below = b.emit(ops.Neg(), b.emit(ops.Relu(), b.mul(x, g.choice(-1.0, -2.0, 1.0))))
        case 1:
            below = b.mul(b.sub(x, b.emit(ops.Abs(), x)), _about(g, 0.5))
        case 2:
            return b.emit(ops.Max(), x, b.mul(x, slope))
        case _:
            test = b.emit(g.choice(ops.Greater(), ops.Less()), x, 0)
            return b.where(test, *[x, b.mul(x, slope)][:: g.choice(1, -1)])
    return b.add(b.mul(b.emit(ops.Relu(), x), _about(g, 1.0)), b.mul(below, slope))


def norm(g, x):
    b, axes = g.b, g.axes(x)

    def mean(value):
        over = g.axes(x) if _slips(g) else axes
        count = math.prod(x.shape[axis] for axis in over)
        if isinstance(count, int) and g.flag():
            return b.unsqueeze(b.mul(b.emit(ops.ReduceSum(over), value), 1 / count), over)
        return b.emit(ops.ReduceMean(over, keepdims=True), value)

    def square(value):
        return b.mul(value, value) if g.flag() else b.emit(ops.Pow(), value, 2)

    centre = _shared(g, mean(x))
    centred = b.sub(centre, x) if _slips(g) else b.sub(x, centre)
    match g.number(0, 2):
        case 0:
            variance = mean(square(centred))
        case 1:
            variance = b.emit(ops.Max(), b.sub(mean(square(x)), square(centre)), 0)
        case _:
            variance, centred = mean(square(x)), centred if _slips(g) else x
    spread, gain, bias = b.add(variance, 0.5), b.const(g.parameter(x)), b.const(g.parameter(x))
    if g.flag():
        return b.add(b.mul(b.div(centred, _shared(g, b.emit(ops.Sqrt(), spread))), gain), bias)
    factor = b.mul(b.emit(ops.Sqrt() if _slips(g) else ops.Rsqrt(), spread), gain)
    return b.add(b.mul(x, factor), (b.add if _slips(g) else b.sub)(bias, b.mul(centre, factor)))


def softmax(g, x):
    b, axis = g.b, g.axis(x)
    shifted = b.sub(x, b.emit(ops.ReduceMax((axis,), keepdims=True), x))
    weights = _shared(g, b.emit(ops.Exp(), shifted))
    total = b.emit(ops.ReduceSum(tuple(range(x.rank)) if _slips(g) else (axis,), keepdims=True), weights)
    return b.div(weights, total) if g.flag() else b.sub(shifted, b.emit(ops.Log(), total))


def attention(g, x):
    g.need(x.rank >= 2)
    b, swap = g.b, (*range(x.rank - 2), x.rank - 1, x.rank - 2)
    key, value = (g.partner(lambda y: y.type == x.type) for _ in range(2))
    scores = b.div(b.emit(ops.MatMul(), b.mul(x, g.choice(1.0, 0.5)), b.transpose(key, swap)), 4.0)
    if g.flag():
        scores = b.add(scores, g.parameter(scores))
    return b.emit(ops.MatMul(), _shared(g, b.emit(ops.Softmax(x.rank - 1 - _slips(g)), scores)), value)


def atrous(g, x):
    g.need(x.rank == 4 and all(isinstance(size, int) for size in x.shape[1:]))
    b, block = g.b, (g.number(1, 2), g.number(1, 3))
    extra = [-(size + 2 * step) % step for size, step in zip(x.shape[1:], block, strict=False)]
    padded = b.pad(x, [(0, 0), *((step, step + more) for step, more in zip(block, extra, strict=True)), (0, 0)])
    op = ops.Conv(strides=(1, 1), pads=((_slips(g) * 1, 0), (0, 0)))
    phases = b.emit(op, b.emit(ops.SpaceToBatch(block), padded), g.weights(3, 3, x.shape[3], 2))
    result = b.emit(ops.BatchToSpace(block[:: -1 if _slips(g) else 1]), phases)
    for axis, more in enumerate(extra, 1):
        result = b.slice(result, axis, _slips(g) * 1, -more or ops.END)
    return result


def flatten_and_dense(g, x):
    g.need(x.rank >= 3)
    moved = g.b.transpose(x, [0, *np.roll(range(1, x.rank), g.choice(1, -1))])
    weights = g.weights(math.prod(x.shape[1:]), 2)
    return g.b.emit(ops.MatMul(), g.b.reshape(moved, [computed_size(g, x, 0), len(weights)]), weights)


IDIOMS = [gelu, gated, leaky, norm, norm, softmax, attention, atrous, flatten_and_dense]
