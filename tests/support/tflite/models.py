"""Modules that the tests of the TFLite and MNN backends share."""

import numpy as np

import irc
from irc.ir import Builder, DType, Module, TensorType, ops
from irc.runtime import run
from irc.testing import sample_inputs
from tests.support.cases.case_builder import weights

FORMS = ("float16", "int8", "uint8")
LAYERS = ("conv", "depthwise", "grouped", "conv_1d", "conv_transpose", "dense", "gather")


def module_of(build, **inputs):
    """A module whose outputs `y0`, `y1`, ... come from `build(builder, *inputs)`. Inputs are float32 shapes."""
    module = Module()
    values = [module.add_input(name, TensorType(DType.FLOAT32, shape)) for name, shape in inputs.items()]
    results = build(Builder(module), *values)
    for index, result in enumerate(results if isinstance(results, list) else [results]):
        module.add_output(f"y{index}", result)
    return module


def with_static_inputs(module, feeds):
    static = Module()
    inputs = [static.add_input(name, TensorType(x.dtype, np.shape(feeds[name]))) for name, x in module.inputs.items()]
    for name, result in zip(module.output_names, Builder(static).inline(module.body, inputs), strict=True):
        static.add_output(name, result)
    return static


def assert_matches(forward, module, tolerance=1e-4):
    """At two sets of dynamic sizes, on one loaded model."""
    for seed in (0, 1):
        feeds = sample_inputs(module, seed)
        for got, want in zip(forward(feeds), run(module, feeds).values(), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def conv(b, x, outputs, layout="channels_first", window=3):
    op = ops.Conv(layout=layout, strides=(1, 1), pads=((window // 2, window // 2),) * 2)
    inputs, first = op.unpack(x)[2], layout == "channels_first"
    filters = weights(outputs, inputs, window, window) if first else weights(window, window, inputs, outputs)
    return b.emit(op, x, filters / window, weights(outputs))


def residual_classifier(layout):
    def build(b, x):
        stem = b.emit(ops.Clip(0, 6), conv(b, x, 6, layout))
        block = b.emit(ops.Relu(), b.add(conv(b, stem, 6, layout), stem))
        pooled = b.emit(ops.MaxPool(layout=layout, window=(2, 2), strides=(2, 2)), block)
        features = b.reshape(b.emit(ops.Relu(), conv(b, pooled, 5, layout)), [-1, 80])
        hidden = b.emit(ops.Relu(), b.emit(ops.Dense(), features, weights(80, 7) / 9))
        return b.emit(ops.Softmax(1), b.emit(ops.Dense(), hidden, weights(7, 4), weights(4)))

    return module_of(build, image=[None, 3, 8, 8] if layout == "channels_first" else [None, 8, 8, 3])


def compressed_layer(layer, form, layout):
    """One layer over weights in a small form, too many for folding to expand, and the bytes that its file may take."""
    first = layout == "channels_first"
    groups, channels = {"depthwise": (4096, 4096), "grouped": (2, 128)}.get(layer, (1, 128))
    window = (5,) if layer == "conv_1d" else (3, 3)
    shape = (channels, channels // groups, *window) if first else (*window, channels // groups, channels)
    axis = (1 if first else len(shape) - 2) if layer == "conv_transpose" else (0 if first else len(shape) - 1)
    if layer in ("dense", "gather"):
        shape, axis = (320, channels), int(layer == "dense")

    def stored(b):
        if form == "float16":
            return b.cast(b.const(weights(*shape, dtype="float16") / 16), DType.FLOAT32)
        limits, count = np.iinfo(form), shape[axis]
        qvalues = np.random.default_rng(0).integers(limits.min, limits.max, shape, form, endpoint=True)
        zero_point = [weights(count, dtype=form) + 100] if form == "uint8" else []
        return b.emit(ops.Dequantize(axis=axis), qvalues, (weights(count) + 2) / 4000, *zero_point)

    def build(b, x):
        if layer == "gather":
            return b.emit(ops.Gather(), stored(b), b.emit(ops.ArgMax(1), x))
        kind = ops.ConvTranspose if layer == "conv_transpose" else ops.Conv
        op = ops.Dense() if layer == "dense" else kind(layout=layout, strides=(1,) * len(window), groups=groups)
        return b.emit(op, x, stored(b), weights(channels))

    sizes = [5] * len(window)
    data = [2, 320] if len(shape) == 2 else [2, channels, *sizes] if first else [2, *sizes, channels]
    # Each channel also has a bias, and may have a scale and a zero point.
    return module_of(build, x=data), np.prod(shape) * np.dtype(form).itemsize + 16 * shape[axis] + 3000


def check_compress_option(target, load, folder, form):
    """`--compress` shrinks the weights of every kind of layer, and the runtime's values stay close."""

    def build(b, x):
        wide = b.emit(ops.Relu(), conv(b, x, 128))
        spread = b.emit(ops.Conv(layout="channels_first", strides=(1, 1), groups=128), wide, weights(128, 1, 5, 5) / 5)
        grown = b.emit(ops.ConvTranspose(layout="channels_first", strides=(2, 2)), spread, weights(128, 64, 2, 2) / 9)
        shared = b.const(weights(256, 256) / 16)
        hidden = b.emit(
            ops.Dense(), b.emit(ops.Tanh(), b.emit(ops.Dense(), b.reshape(grown, [-1, 256]), shared)), shared
        )
        rows = b.emit(ops.Gather(), weights(800, 100), b.emit(ops.ArgMax(1), b.reshape(x, [-1, 800])))
        return [b.emit(ops.Dense(), hidden, weights(256, 100) / 16), rows]

    module = module_of(build, x=[None, 32, 5, 5])
    plain = irc.compile(module, target, folder / "plain").out.stat().st_size
    report = irc.compile(module, target, folder / "small", compress=form)
    share, tolerance = {"float16": (0.52, 5e-3), "int8": (0.29, 5e-2)}[form]
    assert report.out.stat().st_size < share * plain
    assert_matches(load(report), module, tolerance)
