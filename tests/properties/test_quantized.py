"""Random quantised networks keep their values through the passes that see through their pairs."""

import os
import warnings

import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, ops
from irc.runtime import run
from irc.testing import run_pass

COUNT = 1000 if os.environ.get("IRC_PROPERTIES") == "long" else 40
PIPELINES = [
    "default",
    "layout(to=channels_first), default, fuse-activations",
    "default, layout, default, sum-quantized",
]


class Network:
    """Images of four axes. Scales are powers of two and weights small, so that no sum rounds in any order."""

    def __init__(self, seed):
        self.random, self.b = np.random.default_rng(seed), Builder(Module())
        self.dtype = self.pick(DType.INT8, DType.UINT8)
        self.feeds = {"x": np.float32(self.random.integers(-40, 40, (2, 4, 6, 4)) / 8)}
        values = [self.pair(self.b.module.add_input("x", TensorType(DType.FLOAT32, (2, 4, 6, 4))))]
        steps = [self.conv, self.conv, self.dense, self.pad, self.pool, self.move, self.move, self.clamp, self.join]
        for _ in range(self.random.integers(3, 10)):
            y = self.pick(*steps)(self.pick(values[-1], values[-1], *values))
            values.append(self.pair(y) if self.random.random() < 0.7 else y)
        self.b.module.add_output("y", values[-1])
        self.b.module.add_output("z", self.pick(values[-1], values[-1], *values))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def pair(self, x):
        scale, zero = self.pick((1 / 8, 0), (1 / 8, 0), (1 / 4, 5), (1 / 64, -128))
        grid = np.float32(scale), np.array(zero + 128 * (self.dtype == DType.UINT8), self.dtype.numpy)
        return self.b.emit(ops.Dequantize(), self.b.emit(ops.Quantize(self.dtype), x, *grid), *grid)

    def weights(self, shape, axis):
        scales = np.float32(2.0 ** self.random.integers(-4, -2, self.pick((), shape[axis])))
        zeros = np.full(scales.shape, self.pick(0, 0, 1), np.int8)
        qvalues = self.random.integers(-3, 4, shape).astype(np.int8)
        return self.b.emit(ops.Dequantize(axis=axis), qvalues, scales, zeros)

    def finish(self, y, axis):
        """A layer's result after a bias, a scale and a clamp, each perhaps."""
        shape = (y.shape[axis], *[1] * (y.rank - 1 - axis))
        if self.pick(True, False):
            y = self.b.add(y, self.weights(shape, 0))
        if self.pick(True, False, False):
            y = self.b.mul(y, np.float32(self.random.choice([-2, -1, 0, 0.5], shape)))
        return self.pair(self.clamp(y) if self.pick(True, False) else y)

    def conv(self, x):
        op = ops.Conv(strides=(1, 1), pads=((1, 0), (0, 1)), layout=self.pick("channels_first", "channels_last"))
        is_last, channels = op.layout == "channels_last", x.shape[op.channel_axis(4)]
        weights = self.weights((2, 2, channels, 4), 3) if is_last else self.weights((4, channels, 2, 2), 0)
        return self.finish(self.b.emit(op, x, weights), op.channel_axis(4))

    def dense(self, x):
        rows = self.b.reshape(x, [x.shape[0], -1])
        weights = self.b.transpose(self.weights((8, rows.shape[1]), 0), (1, 0))
        return self.b.reshape(self.finish(self.b.emit(ops.MatMul(), rows, weights), 1), [-1, 2, 2, 2])

    def pad(self, x):
        pads = self.pick([(0, 0), (1, 0), (1, 1), (0, 0)], [(0, 0), (0, 0), (0, 1), (1, 0)])
        return self.b.pad(x, pads, self.pick(None, None, -30.0))

    def pool(self, x):
        layout = self.pick("channels_first", "channels_last")
        return self.b.emit(ops.MaxPool(window=(2, 2), strides=(1, 1), pads=((0, 1), (1, 0)), layout=layout), x)

    def move(self, x):
        return self.pick(
            lambda: self.b.transpose(x, (0, 2, 3, 1)),
            lambda: self.b.transpose(x, (0, 3, 1, 2)),
            lambda: self.b.reshape(x, [x.shape[0], x.shape[2], x.shape[1], -1]),
            lambda: self.b.slice(x, 2, 0, 2),
        )()

    def clamp(self, x):
        return self.b.emit(self.pick(ops.Relu(), ops.Clip(0, 6), ops.Clip(-1.0625, 2)), x)

    def join(self, x):
        other = self.pick(self.pair(self.clamp(x)), self.weights(x.shape, 3))
        return self.pick(lambda: self.b.add(x, other), lambda: self.b.concat([x, other], 1))()


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_passes_keep_every_value_and_converge(pipeline):
    for seed in range(COUNT):
        network = Network(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            optimised = run_pass(pipeline, network.b.module)
        actual, expected = (run(module, network.feeds) for module in (optimised, network.b.module))
        for name in expected:
            np.testing.assert_array_equal(actual[name], expected[name], f"seed {seed}")
