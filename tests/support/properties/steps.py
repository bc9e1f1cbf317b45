"""The steps that graphs grow by. Each takes a `Grower` and a float32 value, and gives another.

Only continuous functions read computed floats, so that rounding never decides a comparison.
"""

import math

import numpy as np

from irc.ir import DType, ops

STEPS = []


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def _broadcasts(a, b):
    return all(i == j or 1 in (i, j) for i, j in zip(a.shape[::-1], b.shape[::-1], strict=False))


@step(3)
def unary(g, x):
    clip = ops.Clip(g.choice(0, -1, -math.inf), g.choice(6, 0, 1, math.inf))
    smooth = ops.Tanh(), ops.Sigmoid(), ops.Gelu(), ops.Silu(), ops.Softplus(), ops.Elu(), ops.HardSwish()
    return g.b.emit(g.choice(ops.Relu(), ops.Neg(), ops.Abs(), ops.Identity(), ops.LeakyRelu(0.25), clip, *smooth), x)


@step(4)
def with_constant(g, x):
    for _ in range(g.number(1, 3)):
        op, constant = g.choice(ops.Mul(), ops.Add(), ops.Sub(), ops.Div(), ops.Max(), ops.Min()), g.parameter(x)
        if op == ops.Div():
            x = g.b.div(x, abs(constant) + np.float32(1))
        else:
            x = g.b.emit(op, constant, x) if g.flag() else g.b.emit(op, x, constant)
    return x


@step(4)
def binary(g, x):
    op = g.choice(ops.Add(), ops.Mul(), ops.Sub(), ops.Max())
    return g.b.emit(op, x, g.partner(lambda y: _broadcasts(x, y)))


@step()
def where(g, x):
    source = g.b.module.inputs["x"]
    condition = g.b.emit(ops.Greater(), source, 0) if _broadcasts(x, source) else g.b.const(g.flag())
    condition = g.b.emit(ops.Not(), condition) if g.flag() else condition
    return g.b.where(condition, x, g.partner(lambda y: y.type == x.type))


@step(5)
def transpose(g, x):
    return g.b.emit(ops.Transpose(g.shuffled(range(x.rank))), x)


@step(2)
def between_transposes(g, x):
    there = ops.Transpose(g.shuffled(range(x.rank)))
    inner = g.choice(*STEPS)(g, g.b.emit(there, x))
    return g.b.emit(ops.Transpose(there.inverse), inner)


def computed_size(g, x, axis):
    """A size as exporters read it: from any tensor that has it, perhaps by way of int32."""
    source = g.partner(lambda y: x.shape[axis] in y.shape) if g.flag() else x
    shape = g.b.cast(g.b.emit(ops.Shape(), source), g.choice(DType.INT64, DType.INT32))
    return g.b.cast(g.b.emit(ops.Gather(), shape, np.int64(source.shape.index(x.shape[axis]))), DType.INT64)


@step(3)
def merge_axes(g, x):
    sizes, axis = [computed_size(g, x, axis) for axis in range(x.rank)], g.axis(x)
    g.need(axis + 1 < x.rank)
    merged = g.b.mul(sizes[axis], sizes[axis + 1]) if g.flag() else -1
    flat = g.b.reshape(x, [*sizes[:axis], merged, *sizes[axis + 2 :]])
    if g.flag():
        return flat
    return g.b.reshape(unary(g, flat), [*sizes[:axis], sizes[axis + 1], sizes[axis], *sizes[axis + 2 :]])


@step(2)
def unit_axes(g, x):
    if 1 in x.shape and g.flag():
        return g.b.squeeze(x, [x.shape.index(1)])
    return g.b.unsqueeze(x, [g.number(0, x.rank)])


@step()
def size_arithmetic(g, x):
    total = computed_size(g, x, g.axis(x))
    for _ in range(g.number(1, 4)):
        op = g.choice(ops.Add(), ops.Sub(), ops.Mul(), ops.Min(), ops.Max(), ops.FloorDiv(), ops.TruncDiv(), ops.Mod())
        divides = op in (ops.FloorDiv(), ops.TruncDiv(), ops.Mod())
        total = g.b.emit(op, total, g.number(1, 4) if divides or g.flag() else computed_size(g, x, g.axis(x)))
    return g.b.add(x, g.b.cast(total, DType.FLOAT32))


@step(3)
def slices(g, x):
    axis = g.axis(x)
    for _ in range(g.number(1, 2)):
        if g.number(0, 4) == 4:
            x = g.b.slice(x, axis, g.choice(-1, 2, -2), g.choice(-ops.END, 0, -4), g.choice(-1, -2))
        else:
            x = g.b.slice(x, axis, g.choice(0, 1, -2), g.choice(ops.END, -1, 2, 3), g.choice(1, 1, 2))
        axis = g.axis(x) if g.flag() else axis
    return x


@step(2)
def concat(g, x):
    axis = g.axis(x)

    def fits(y):
        return y.rank == x.rank and all(x.shape[i] == y.shape[i] for i in range(x.rank) if i != axis)

    return g.b.emit(ops.Concat(axis), x, *(g.partner(fits) for _ in range(g.number(0, 2))))


@step()
def concat_and_cut(g, x):
    joined = concat(g, concat(g, x))
    return g.choice(slices, split)(g, joined)


@step()
def split(g, x):
    axis = g.axis(x)
    g.need(g.concrete(x.shape[axis]) > 1)
    parts = g.b.emit_all(ops.Split(axis), x, g.b.sizes([1, g.b.sub(computed_size(g, x, axis), 1)]))
    return g.choice(*parts) if g.flag() else g.b.concat(parts[:: g.choice(1, -1)], axis)


@step(2)
def pad(g, x):
    axes = g.axes(x)
    amounts = [(g.number(0, 2), g.number(0, 1)) if axis in axes else (0, 0) for axis in range(x.rank)]
    mode = g.choice("constant", "constant", "edge")
    fill = [np.float32(g.choice(0, 1))] if mode == "constant" and g.flag() else []
    return g.b.emit(ops.Pad(mode), x, np.array(amounts), *fill)


@step()
def expand(g, x):
    other = g.partner(lambda y: _broadcasts(x, y) and y.rank)
    x = g.b.const(np.float32(2)) if g.flag() else x
    expanded = g.b.expand(x, g.b.emit(ops.Shape(), other))
    return g.b.mul(expanded, other) if g.flag() else expanded


@step()
def tile_or_gather(g, x):
    axis = g.axis(x)
    if g.flag():
        return g.b.emit(ops.Tile(), x, np.array([g.number(1, 2) if i == axis else 1 for i in range(x.rank)]))
    g.need(g.concrete(x.shape[axis]) > 1)
    return g.b.emit(ops.Gather(axis), x, np.array(g.choice([0, 1], [1, 0, -1], 0, [[1], [0]])))


@step(2)
def reduce(g, x):
    op = g.choice(ops.ReduceSum, ops.ReduceMean, ops.ReduceMax)(g.axes(x), g.flag())
    result = g.b.emit(op, x)
    if op.keepdims or g.flag():
        return result
    return g.b.unsqueeze(with_constant(g, result), op.axes if g.flag() else range(len(op.axes)))


@step()
def casts(g, x):
    dtypes = [DType.FLOAT64]
    if x is g.b.module.inputs["x"] or g.flag():
        integers = DType.INT32, DType.INT64, DType.INT8
        x = g.b.mul(g.b.module.inputs["x"], 4)
        dtypes = [g.choice(*integers, DType.FLOAT16, DType.FLOAT64, DType.BOOL) for _ in range(g.number(1, 3))]
    for dtype in (*dtypes, DType.FLOAT32):
        x = g.b.emit(ops.Cast(dtype), x)
    return x


def _window(g, x, layout):
    """A window that fits, with the attributes of an op that slides it."""
    g.need(x.rank in (3, 4))
    sizes = ops.Spatial(layout=layout).unpack(x)[1]
    window = tuple(g.number(1, 3) for _ in sizes)
    pads = tuple((g.number(0, extent - 1), g.number(0, extent - 1)) if g.flag() else (0, 0) for extent in window)
    g.need(all(g.concrete(size) + sum(pair) >= extent for size, pair, extent in zip(sizes, pads, window, strict=True)))
    return window, {"layout": layout, "strides": tuple(g.choice(1, 1, 2) for _ in sizes), "pads": pads}


@step(6)
def conv(g, x):
    layout = g.choice("channels_last", "channels_first")
    window, attributes = _window(g, x, layout)
    channels = ops.Spatial(layout=layout).unpack(x)[2]
    g.need(isinstance(channels, int))
    groups = g.choice(*(k for k in (1, 2, channels) if channels % k == 0))
    outputs = groups * g.number(1, 2)
    op = g.choice(ops.Conv, ops.Conv, ops.ConvTranspose)(groups=groups, **attributes)
    within, across = (channels // groups, outputs) if isinstance(op, ops.Conv) else (outputs // groups, channels)
    if isinstance(op, ops.ConvTranspose):
        g.need(all(g.concrete(size) > 0 for size in op.infer(x, _kernel(g, op, window, within, across)).shape))
    result = g.b.emit(op, x, _kernel(g, op, window, within, across), *([g.weights(outputs)] if g.flag() else []))
    return batch_norm(g, result, op.channel_axis(x.rank)) if g.flag() else result


def _kernel(g, op, window, within, across):
    shape = (*window, within, across) if op.layout == "channels_last" else (across, within, *window)
    return g.b.const(g.weights(*shape) / np.float32(2))


@step(2)
def pool(g, x):
    window, attributes = _window(g, x, g.choice("channels_last", "channels_first"))
    average = ops.AvgPool(window=window, count_pads=g.flag(), **attributes)
    return g.b.emit(g.choice(ops.MaxPool(window=window, **attributes), average), x)


@step(2)
def padded_window(g, x):
    g.need(x.rank in (3, 4))
    x = g.b.emit(ops.Relu(), x) if g.flag() else x
    amounts = [(g.number(0, 1), g.number(0, 1)) if axis == 2 else (0, 0) for axis in range(x.rank)]
    padded = g.b.pad(x, amounts)
    return g.choice(pool, conv)(g, g.b.unsqueeze(padded, [1]) if x.rank == 3 and g.flag() else padded)


@step(3)
def dense(g, x):
    g.need(x.rank >= 2)
    weights = g.b.const(g.weights(x.shape[-1], g.number(1, 4)))
    result = g.b.emit(ops.MatMul(), x, weights)
    return g.b.add(with_constant(g, result), g.b.emit(ops.MatMul(), unary(g, x), weights)) if g.flag() else result


@step()
def einsum(g, x):
    g.need(1 <= x.rank <= 4)
    labels, axis = "abcd"[: x.rank], g.axis(x)
    output = "".join(g.shuffled(labels.replace(labels[axis], "z")))
    return g.b.emit(ops.Einsum(f"{labels},z{labels[axis]}->{output}"), x, g.weights(2, x.shape[axis]))


@step()
def batch_norm(g, x, axis=None):
    axis = g.axis(x) if axis is None else axis
    scale, bias, mean, variance = (g.weights(x.shape[axis]) for _ in range(4))
    return g.b.emit(ops.BatchNorm(axis, 0.25), x, scale, bias, mean, abs(variance))


@step(2)
def along_axes(g, x):
    axis, axes = g.axis(x), g.axes(x)
    norms = ops.LayerNorm(axes, 0.25), ops.RmsNorm(axes, 0.25)
    op = g.choice(ops.Softmax(axis), ops.LogSoftmax(axis), ops.CumSum(axis), *norms)
    return g.b.emit(op, x, *(g.parameter(x) for _ in range(g.number(0, 2) if op in norms else 0)))


def _like(g, inner, x):
    """A value of the region with the type of `x`, to which its last result contributes."""
    last = inner.pool[-1]
    if last.type == x.type:
        return last
    return g.b.add(x, g.b.emit(ops.ReduceMean(tuple(range(last.rank))), last))


@step(2)
def branch(g, x):
    size = computed_size(g, x, g.axis(x))
    condition = g.choice(g.b.module.inputs["flag"], g.b.const(g.flag()), g.b.emit(ops.Greater(), size, 2))

    def arm():
        inner = g.region(x)
        return [_like(g, inner, x), inner.partner(lambda y: y.type == x.type)]

    g.need(g.depth < 2)
    first, second = g.b.if_(condition, arm, arm)
    return g.choice(first, second) if g.flag() else g.b.add(first, second)


@step(2)
def loop(g, x):
    g.need(g.depth < 2)
    count = g.b.module.inputs["count"] if g.flag() else g.b.const(g.number(0, 3), DType.INT64)

    def body(index, state, other):
        inner = g.region(other, g.choice(state, x))
        following = g.b.emit(ops.Tanh(), g.b.add(state, _like(g, inner, x)))
        return [g.b.add(index, 1), following, g.choice(other, state, x, following)]

    start = [g.b.const(0, DType.INT64), x, g.partner(lambda y: y.type == x.type)]
    return g.choice(*g.b.while_(start, lambda index, *_: g.b.emit(ops.Less(), index, count), body)[1:])


@step()
def sequence(g, x):
    items = g.b.emit(ops.SequenceEmpty(x.dtype))
    for _ in range(g.number(1, 3)):
        position = [np.int64(0)] if g.flag() else []
        items = g.b.emit(ops.SequenceInsert(), items, g.partner(lambda y: y.type == x.type), *position)
    return g.b.emit(ops.SequenceAt(), items, np.int64(g.choice(0, -1)))
