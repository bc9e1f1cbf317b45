"""Small quantised models, for targets that run them on integers. Each rounds once after its last shared values."""

import numpy as np

from irc.ir import Builder, DType, Module, TensorType, ops


class Net:
    """Builds a model whose activations have one dtype."""

    def __init__(self, dtype):
        self.b, self.dtype, self.random, self.feeds = Builder(Module()), DType(dtype), np.random.default_rng(0), {}

    def grid(self, scale, zero):
        return np.float32(scale), np.array(zero + (128 if self.dtype == DType.UINT8 else 0), self.dtype.numpy)

    def qvalues(self, x, scale=0.11, zero=9):
        return self.b.emit(ops.Quantize(self.dtype), x, *self.grid(scale, zero))

    def pair(self, x, scale=0.11, zero=9):
        return self.b.emit(ops.Dequantize(), self.qvalues(x, scale, zero), *self.grid(scale, zero))

    def input(self, *shape, dynamic=(), floats=False):
        """Dequantised values, which the model is fed as they are or as `floats`."""
        name, (scale, zero) = f"x{len(self.feeds)}", self.grid(0.03, -20)
        qvalues = self.random.integers(*self.dtype.limits, shape, endpoint=True).astype(self.dtype.numpy)
        sizes = [None if axis in dynamic else size for axis, size in enumerate(shape)]
        self.feeds[name] = (qvalues.astype(np.float32) - zero) * scale if floats else qvalues
        x = self.b.module.add_input(name, TensorType(DType.FLOAT32 if floats else self.dtype, sizes))
        return self.pair(x, 0.03, -20) if floats else self.b.emit(ops.Dequantize(), x, scale, zero)

    def layer(self, op, x, *shape, scales=None, zero=0, bias=True):
        """Channels last. The weights have 7 bits, since ONNX Runtime's AVX2 products saturate beyond."""
        qvalues = self.random.integers(-63, 64, shape).astype(np.int8)
        scales = np.float32(self.random.uniform(0.002, 0.004, shape[-1]) if scales is None else scales)
        axis = len(shape) - 1 if scales.ndim else 0
        weights = self.b.emit(ops.Dequantize(axis=axis), qvalues, scales, np.full(scales.shape, zero, np.int8))
        return self.b.emit(op, x, weights, *([np.float32(self.random.normal(size=shape[-1]))] if bias else []))

    def conv(self, x, outputs, window=(3, 3), weights=None, **options):
        op = ops.Conv(**{"strides": (1,) * len(window)} | options)
        return self.layer(op, x, *window, x.shape[-1] // op.groups, outputs, **weights or {})

    def dense(self, x, outputs, **weights):
        return self.layer(ops.Dense(), x, x.shape[-1], outputs, **weights)

    def image(self, channels=5, **options):
        return self.input(2, 9, 8, channels, **options)

    def copy(self, x):
        """A layer that changes no value, so that what follows reads a layer's result and yet known numbers."""
        weights = self.b.emit(ops.Dequantize(), np.eye(x.shape[-1], dtype=np.int8)[None, None] * 32, np.float32(1 / 32))
        return self.pair(self.b.emit(ops.Conv(strides=(1, 1)), x, weights), 0.03, -20)


def _branch(n):
    x, condition = n.copy(n.image()), n.b.module.add_input("flag", TensorType(DType.BOOL, ()))
    n.feeds["flag"] = np.array(True)
    return n.b.if_(condition, lambda: [n.pair(n.conv(x, 5, (1, 1)))], lambda: [x])[0]


def _pooled(op):
    return lambda n: n.pair(n.b.emit(op, n.copy(n.image())), 0.03, -20)


ONE = ((1, 1), (1, 1))
FRAME = [(0, 0), (1, 2), (2, 0), (0, 0)]
DEAD = {"scales": [0.003, 0, 1e-12, 1e-9, 0.002]}

LAYERS = {
    "conv": lambda n: n.qvalues(n.conv(n.image(), 19, pads=ONE)),
    "conv_of_floats": lambda n: n.pair(n.conv(n.image(floats=True), 4, strides=(2, 1), pads=((0, 1), (2, 0)))),
    "conv_dilated": lambda n: n.pair(n.conv(n.image(), 4, dilations=(2, 3), pads=ONE)),
    "conv_dynamic": lambda n: n.pair(n.conv(n.image(dynamic=(0, 1, 2)), 4, strides=(2, 2), pads="same_upper")),
    "conv_1d": lambda n: n.pair(n.conv(n.input(2, 9, 5), 4, (3,))),
    "conv_per_tensor": lambda n: n.pair(n.conv(n.image(33), 16, (1, 1), {"scales": 0.003, "bias": False})),
    "conv_dead_channels": lambda n: n.pair(n.conv(n.image(), 5, weights=DEAD)),
    "conv_clamped": lambda n: n.pair(n.b.emit(ops.Clip(-0.5, 2), n.conv(n.image(), 4))),
    "conv_relu6": lambda n: n.pair(n.b.emit(ops.Clip(0, 6), n.conv(n.image(), 4))),
    "conv_padded": lambda n: n.pair(n.conv(n.pair(n.b.pad(n.image(), FRAME), 0.03, -20), 4)),
    "depthwise": lambda n: n.pair(n.b.emit(ops.Relu(), n.conv(n.copy(n.image(21)), 21, groups=21, pads=ONE))),
    "depthwise_strided": lambda n: n.pair(n.conv(n.image(), 5, (5, 3), groups=5, strides=(2, 2), pads=FRAME[1:3])),
    "depthwise_dead_channels": lambda n: n.pair(n.conv(n.image(), 5, weights=DEAD, groups=5)),
    "dense": lambda n: n.qvalues(n.dense(n.input(3, 40, dynamic=(0,)), 7)),
    "dense_of_a_vector": lambda n: n.pair(n.dense(n.input(40), 7)),
    "dense_of_a_sequence": lambda n: n.pair(n.dense(n.input(2, 3, 40, dynamic=(0, 1), floats=True), 7)),
    "dense_without_bias": lambda n: n.pair(n.dense(n.image(), 7, bias=False)),
    "dense_of_an_image": lambda n: n.pair(n.dense(n.b.reshape(n.copy(n.image()), [2, -1]), 7), 0.3),
    "conv_of_a_slice": lambda n: n.pair(n.conv(n.b.slice(n.copy(n.image()), 3, 1, 4), 4)),
    "conv_in_a_branch": _branch,
}
"""Every target with integer layers runs these on them."""

OTHERS = {
    "conv_asymmetric": lambda n: n.pair(n.conv(n.image(), 4, weights={"scales": 0.003, "zero": 5})),
    "conv_grouped": lambda n: n.pair(n.conv(n.copy(n.image(6)), 4, groups=2)),
    "add": lambda n: n.pair(n.b.emit(ops.Relu(), n.b.add(n.copy(n.image()), n.image()))),
    "mul": lambda n: n.pair(n.b.mul(n.copy(n.image()), n.input(2, 1, 1, 5))),
    "concat": lambda n: n.pair(n.b.concat([n.copy(n.image()), n.image()], 3)),
    "sigmoid": lambda n: n.pair(n.b.emit(ops.Sigmoid(), n.copy(n.image())), 1 / 256, -128),
    "leaky_relu": lambda n: n.pair(n.b.emit(ops.LeakyRelu(0.2), n.copy(n.image()))),
    "softmax": lambda n: n.pair(n.b.emit(ops.Softmax(3), n.copy(n.image())), 1 / 256, -128),
    "softmax_on_another_grid": lambda n: n.pair(n.b.emit(ops.Softmax(3), n.copy(n.image())), 0.0071, -100),
    "relu": _pooled(ops.Relu()),
    "mean": lambda n: n.pair(n.b.emit(ops.ReduceMean((1, 2)), n.copy(n.image())), 0.01),
    "max_pool": _pooled(ops.MaxPool(window=(3, 3), strides=(2, 2), pads=ONE)),
    "avg_pool": _pooled(ops.AvgPool(window=(3, 3), strides=(2, 2), pads=ONE)),
    "avg_pool_counting_pads": _pooled(ops.AvgPool(window=(3, 3), strides=(2, 2), pads=ONE, count_pads=True)),
    "avg_pool_overhanging": _pooled(
        ops.AvgPool(window=(3, 3), strides=(2, 2), pads=ONE, count_pads=True, ceil_mode=True)
    ),
    "pad": lambda n: n.pair(n.b.pad(n.copy(n.image()), FRAME, 1.0), 0.03, -20),
    "pad_by_reflection": lambda n: n.pair(n.b.emit(ops.Pad("reflect"), n.copy(n.image()), np.int64(FRAME)), 0.03, -20),
    "matmul": lambda n: n.pair(n.b.emit(ops.MatMul(), n.copy(n.image()), n.input(2, 9, 5, 3)), 0.3),
}
CASES = LAYERS | OTHERS


def build(name, dtype):
    net = Net(dtype)
    net.b.module.add_output("y", CASES[name](net))
    return net.b.module, net.feeds


def assert_within_a_step(actual, expected):
    """Integer kernels break ties in their own way, so a few values may be one step off."""
    assert actual.shape == expected.shape
    levels = np.unique(expected).astype(np.float64)
    assert len(levels) > 4
    errors = np.abs(actual.astype(np.float64) - expected) / np.diff(levels).min()
    assert errors.max() < 1.01
    assert (errors > 0.01).mean() < 0.15
