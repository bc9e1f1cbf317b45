"""Cases for the vector kernels, with sizes on both sides of their tiles, passes and blocks."""

import zlib

import attrs
import numpy as np

from irc.ir import Builder, DType, Module, TensorType, dims, ops
from irc.runtime import run
from tests.support.c.attention_cases import attention_cases


@attrs.frozen(eq=False)
class Layers:
    """A small network, with the kernel that it must call."""

    name: str
    kernel: str
    module: Module
    feeds: dict

    def check(self, outputs):
        for got, want in zip(outputs, run(self.module, self.feeds).values(), strict=True):
            if want.dtype.kind == "f":
                scale = np.abs(want[np.isfinite(want)]).max(initial=1)
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * scale, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


class Maker(Builder):
    def __init__(self, name):
        super().__init__(Module())
        self.name, self.feeds, self.rng = name, {}, np.random.default_rng(zlib.crc32(name.encode()))

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def filters(self, *shape):
        return self.normal(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5)

    def feed(self, *shape, dynamic=(0,), array=None):
        name, array = f"x{len(self.feeds)}", self.normal(*shape) if array is None else array
        self.feeds[name] = array
        sizes = [dims.symbol(f"n{n}") if axis in dynamic else n for axis, n in enumerate(array.shape)]
        return self.module.add_input(name, TensorType(DType.of(array.dtype), sizes))

    def conv(self, x, window, outputs, groups=1, **attributes):
        attributes = {"strides": (1,) * len(window), "pads": tuple((n // 2, n // 2) for n in window)} | attributes
        weights = self.filters(*window, x.shape[-1] // groups, outputs)
        return self.emit(ops.Conv(groups=groups, **attributes), x, weights, self.normal(outputs))

    def done(self, kernel, *results):
        for index, result in enumerate(results):
            self.module.add_output(f"y{index}", result)
        return Layers(self.name, kernel, self.module, self.feeds)


def _products():
    for rows, depth, columns in [(1, 7, 1), (2, 64, 17), (8, 513, 48), (13, 1100, 70), (251, 33, 129), (0, 4, 5)]:
        b = Maker(f"dense-{rows}-{depth}-{columns}")
        y = b.emit(ops.Dense(), b.feed(rows, depth), b.filters(depth, columns), b.normal(columns))
        yield b.done("convolve", b.emit(ops.Gelu(), b.add(y, b.feed(rows, columns))))
    b = Maker("dense-by-an-input")
    yield b.done("pack", b.emit(ops.Dense(), b.feed(5, 21), b.feed(21, 37, dynamic=(1,))))
    for left, right in [((3, 9, 20), (3, 20, 131)), ((2, 1, 3, 7, 5), (4, 1, 5, 66)), ((2, 4, 0), (2, 0, 3))]:
        b = Maker(f"matmul-{left}-{right}")
        yield b.done("multiply", b.emit(ops.MatMul(), b.feed(*left), b.feed(*right, dynamic=())))
    for queries, keys, depth, mask in [(50, 70, 20, (1, 70)), (1, 16, 64, None), (7, 3, 5, (2, 1, 7, 1))]:
        b = Maker(f"attention-{queries}-{keys}-{depth}")
        q, k, v = (b.transpose(b.feed(2, n, 3, depth), (0, 2, 1, 3)) for n in (queries, keys, keys))
        masks = [b.feed(*mask, dynamic=())] if mask else []
        yield b.done("attend", b.transpose(b.emit(ops.Attention(0.3), q, k, v, *masks), (0, 2, 1, 3)))
    b = Maker("attention-to-nothing")
    mask = b.feed(array=np.float32([[0, 0, -np.inf], [-np.inf] * 3]), dynamic=())
    operands = b.feed(2, 4), b.feed(3, 4), b.feed(3, 5), mask
    yield b.done("attend", b.emit(ops.Attention(1.0, zero_nan_rows=True), *operands))
    for op, states in [(ops.Lstm(), 2), (ops.Lstm(reverse=True), 2), (ops.Gru(linear_before_reset=True), 1)]:
        b, width = Maker(f"{op.name}-{op.reverse}"), op.gates * 19
        bias = b.normal(width) if states == 2 else b.normal(2, width)
        operands = b.feed(5, 14, 6, dynamic=(0, 1)), b.filters(6, width), b.filters(19, width), bias
        yield b.done("recur", *b.emit_all(op, *operands, *(b.feed(14, 19) for _ in range(states))))


def _convolutions():
    plain = [
        ((2, 17, 19, 3), (3, 3), 20, {"strides": (2, 2)}),
        ((1, 9, 8, 70), (3, 3), 9, {"dilations": (2, 1)}),
        ((1, 12, 11, 2), (7, 7), 5, {"dilations": (1, 2), "pads": ((3, 3), (6, 6))}),
        ((2, 9, 10, 12), (3, 2), 18, {"groups": 3, "pads": "same_upper", "strides": (2, 3)}),
        ((2, 41, 5), (5,), 33, {"strides": (2,)}),
    ]
    for image, window, outputs, attributes in plain:
        b = Maker(f"conv-{image}-{window}")
        y = b.conv(b.feed(*image, dynamic=(0, 1)), window, outputs, **attributes)
        yield b.done("convolve", b.conv(b.emit(ops.HardSwish(), y), window, 4))
    for size, dynamic in [((26, 27), ()), ((13, 14), ()), ((31, 30), (1, 2)), ((5, 4), (1, 2))]:
        b = Maker(f"winograd-{size}")
        x = b.feed(2, *size, 37, dynamic=dynamic)
        yield b.done("winograd", b.emit(ops.Silu(), b.add(b.conv(x, (3, 3), 37), x)))
    for side, stride, width, outputs in [(3, 1, 15, 21), (3, 2, 17, 21), (5, 1, 9, 21), (4, 3, 23, 21), (3, 1, 5, 42)]:
        b = Maker(f"depthwise-{side}-{stride}-{width}")
        y = b.conv(b.feed(2, 6, width, 21), (side, side), outputs, 21, strides=(stride, stride))
        yield b.done("depthwise", b.emit(ops.Clip(0, 6), y))
    b = Maker("depthwise-in-slices-of-channels")
    x = b.feed(2, 4, 15, 203)
    yield b.done("depthwise", b.emit(ops.Silu(), b.add(b.conv(x, (3, 3), 203, 203), x)))
    for before, stride, after in [(True, 1, True), (True, 2, True), (False, 1, True), (True, 4, False)]:
        b = Maker(f"separable-{before}-{stride}-{after}")
        y = x = b.feed(2, 9, 29, 10, dynamic=(0, 1, 2))
        y = b.emit(ops.Relu(), b.conv(y, (1, 1), 35)) if before else y
        y = b.emit(ops.HardSwish(), b.conv(y, (3, 3), y.shape[-1], y.shape[-1], strides=(stride, stride)))
        y = b.conv(y, (1, 1), 10) if after else y
        yield b.done("separable", b.add(y, x) if y.type == x.type else y)
    transposed = [
        ((2, 5, 6, 8), (4, 3), {"strides": (2, 2), "pads": ((1, 1), (0, 1)), "output_padding": (0, 1)}, "convolve"),
        ((1, 7, 6), (16,), {"strides": (8,), "pads": ((4, 4),)}, "convolve"),
        ((1, 4, 3, 6), (3, 5), {"strides": (3, 2), "pads": ((2, 0), (4, 3)), "groups": 2}, "convolve"),
        ((1, 4, 9, 5), (4, 4), {"strides": (2, 2), "groups": 5}, "depthwise"),
    ]
    for image, window, attributes, kernel in transposed:
        b, groups = Maker(f"transposed-{image}"), attributes.get("groups", 1)
        width = 1 if kernel == "depthwise" else 7
        operands = b.feed(*image, dynamic=(0, 1)), b.filters(*window, width, image[-1]), b.normal(width * groups)
        yield b.done(kernel, b.emit(ops.LeakyRelu(0.1), b.emit(ops.ConvTranspose(**attributes), *operands)))
    for pool, kernel in [(ops.MaxPool, "max_pool"), (ops.AvgPool, "average_pool")]:
        b = Maker(kernel)
        x, common = b.feed(2, 9, 20, 19, dynamic=(0, 1, 2)), {"window": (3, 2), "strides": (2, 2)}
        variants = [{"pads": ((1, 1), (0, 1)), "ceil_mode": True}, {"pads": "same_lower"}, {"dilations": (2, 3)}]
        variants += [{"pads": ((2, 1), (1, 1)), "count_pads": True, "ceil_mode": True}] * (pool is ops.AvgPool)
        yield b.done(kernel, *(b.emit(pool(**common, **variant), x) for variant in variants))


def _rows():
    for shape, axes in [((5, 1100), (1,)), ((2, 70, 9, 67), (1, 2)), ((3, 4, 5), (0, 2)), ((2, 0, 3), (1,))]:
        b = Maker(f"reduce-{shape}")
        x = b.feed(*shape, dynamic=(0, 1))
        yield b.done("reduce", *(b.emit(op(axes), x) for op in (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax)))
    for shape, axes, vector in [((7, 100), (1,), (100,)), ((2, 9, 8, 70), (1, 2), (70,)), ((2, 6, 5), (1,), (6, 1))]:
        b = Maker(f"norm-{shape}")
        x, parameters = b.feed(*shape), (b.normal(*vector), b.normal(*vector))
        yield b.done("normalize", *(b.emit(op(axes, 1e-5), x, *parameters) for op in (ops.LayerNorm, ops.RmsNorm)))
    b = Maker("softmax")
    x = b.feed(3, 37, 5)
    yield b.done("softmax", *(b.emit(ops.Softmax(axis), x) for axis in range(3)))
    b = Maker("formulas")
    x, column, row = b.feed(3, 70, 601), b.feed(3, 70, 1), b.feed(601, dynamic=(0,))
    mixed = b.emit(ops.Sigmoid(), b.add(b.mul(x, column), b.div(row, 3)))
    backward = b.emit(ops.Exp(), b.slice(x, 2, -1, -ops.END, -2))
    swapped = b.add(b.transpose(b.feed(3, 601, 70), (0, 2, 1)), x)
    yield b.done("formula", mixed, backward, swapped, b.transpose(x, (2, 1, 0)), b.transpose(b.mul(x, x), (1, 2, 0)))


LAYERS = [*_products(), *_convolutions(), *_rows(), *attention_cases(Maker)]
