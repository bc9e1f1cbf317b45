"""Small modules with random weights, and ways to quantise and measure them."""

import numpy as np

from irc import runtime
from irc.ir import Builder, DType, Module, TensorType, ops, verify
from irc.transforms.calibration.driver import quantize
from irc.transforms.calibration.request import Request


class Net(Builder):
    """Each layer is credited to a source node: layer0, layer1 and so on."""

    def __init__(self, *shape):
        super().__init__(Module())
        self.rng, self.layers = np.random.default_rng(0), 0
        self.x = self.input("x", *shape)

    def input(self, name, *shape, dtype=DType.FLOAT32):
        return self.module.add_input(name, TensorType(dtype, shape))

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def layer(self, op, x, weights, bias):
        self.layers += 1
        with self.from_source(f"layer{self.layers - 1}"):
            return self.emit(op, x, np.float32(weights), np.float32(bias))

    def dense(self, x, width, gains=1.0, activation="none"):
        """`gains` are the sizes of the outputs."""
        weights = self.normal(x.shape[-1], width) / np.sqrt(x.shape[-1])
        return self.layer(ops.Dense(activation), x, weights * gains, 0.1 * self.normal(width) * gains)

    def conv(self, x, width, gains=1.0, groups=1, layout="channels_last", activation="none"):
        op = ops.Conv(layout=layout, strides=(1, 1), pads=((1, 1), (1, 1)), groups=groups, activation=activation)
        depth = op.unpack(x)[2] // groups
        weights = self.normal(3, 3, depth, width) / np.sqrt(9 * depth) * gains
        stored = weights if layout == "channels_last" else weights.transpose(3, 2, 0, 1)
        return self.layer(op, x, stored, 0.1 * self.normal(width) * gains)

    def giving(self, *outputs):
        for name, value in zip("yzw", outputs, strict=False):
            self.module.add_output(name, value)
        return self.module


def feeds(module, count, seed=1):
    rng = np.random.default_rng(seed)
    shapes = {name: [size if isinstance(size, int) else 2 for size in x.shape] for name, x in module.inputs.items()}
    return [{name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()} for _ in range(count)]


def is_usual(node):
    return not isinstance(node.op, ops.Cast | ops.Floor | ops.Sin | ops.LayerNorm)


def quantised(module, samples=None, has_integer_form=is_usual, **options):
    """A quantised copy, and the outcome."""
    copy = module.clone()
    outcome = quantize(copy, Request(feeds(module, 32) if samples is None else samples, **options), has_integer_form)
    verify(copy)
    return copy, outcome


def fidelity(result, module, samples=None):
    """Of the output y, on new samples, by the interpreter."""
    samples = feeds(module, 16, seed=2) if samples is None else samples
    got, wanted = (np.concatenate([runtime.run(m, each)["y"].ravel() for each in samples]) for m in (result, module))
    return 10 * np.log10(np.square(wanted).sum() / (np.square(got - wanted).sum(dtype=float) + 1e-30))


def nodes(module, *op_types):
    return [node for node in module.walk() if isinstance(node.op, op_types)]
