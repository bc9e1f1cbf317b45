"""Compressed weights stay so in a package."""

import gc
import tracemalloc

import numpy as np
import pytest

import irc
from irc import ir, runtime
from irc.ir import ops
from irc.runtime.numpy.compressed import widen_floats
from tests.support.cases.compressed_cases import EXACT, Layer


def package_of(module, folder, **options):
    return irc.load_package(irc.compile(module, "numpy", folder / "package", **options).out)


@pytest.mark.parametrize("layer", EXACT, ids=str)
def test_values(tmp_path, layer):
    package = package_of(layer.module(), tmp_path)
    assert (tmp_path / "package/graph.py").read_text().count("_compressed(") == 3
    for count, threads in ((0, 1), (1, 1), (1, 1), (40, 2)):
        feeds = layer.feeds(count)
        layer.check(package.Model(threads).run(feeds).values(), feeds)
    with pytest.raises(IndexError):
        package.run(feeds | {"ids": np.int32([layer.rows])})


def test_the_fallback_of_a_native_package_reads_the_panels(tmp_path):
    layer = Layer("int4", 32, 70, 500, "own", short_scales=True)
    out = irc.compile(layer.module(), "numpy", tmp_path / "package", native=True, isa="generic").out
    assert (out / "weights.bin").stat().st_size < 0.75 * layer.rows * layer.depth
    (out / ".irc-files.json").unlink()
    for library in (out / "native").glob("*.so"):
        library.unlink()
    with pytest.warns(RuntimeWarning):
        package = irc.load_package(out)
    layer.check(package.run(layer.feeds(3)).values(), layer.feeds(3))


@pytest.mark.parametrize("finite", [True, False])
def test_every_float16_widens_exactly(finite):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)] if finite else halves
    widened = widen_floats(halves, np.empty(len(halves), np.float32))
    np.testing.assert_array_equal(widened.view(np.uint32), halves.astype(np.float32).view(np.uint32))


def narrowed(b, weights, dtype, axis):
    if dtype == "int8":
        qvalues = np.rint(weights * 127).astype(np.int8)
        return b.emit(
            ops.Dequantize(axis=axis), qvalues, np.linspace(1e-3, 1e-4, weights.shape[axis], dtype=np.float32)
        )
    if dtype == "float16":
        return b.cast(b.const(weights.astype(np.float16)), ir.DType.FLOAT32)
    bits = (weights.view(np.uint32) >> 16).astype(np.uint16)
    return b.cast(b.emit(ops.Unpack(ir.DType.BFLOAT16), bits), ir.DType.FLOAT32)


def window(op, groups=1, stride=1, pad=1):
    geometry = {"strides": (stride,) * 2, "dilations": (1, 1), "pads": ((pad, pad),) * 2}
    return op(layout="channels_last", groups=groups, **geometry)


LAYERS = {
    "dense": (ops.Dense(), (128, 2000), 1),
    "conv": (window(ops.Conv), (3, 3, 128, 200), 3),
    "strided": (window(ops.Conv, stride=2, pad=0), (1, 1, 128, 2000), 3),
    "pointwise": (window(ops.Conv, pad=0), (1, 1, 128, 2000), 3),
    "grouped": (window(ops.Conv, groups=2), (3, 3, 64, 400), 3),
    "transposed": (window(ops.ConvTranspose, stride=2), (3, 3, 200, 128), 2),
}


@pytest.mark.parametrize("dtype", ["int8", "float16", "bfloat16"])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_keep_no_expanded_weights(tmp_path, name, dtype):
    (op, shape, axis), rng = LAYERS[name], np.random.default_rng(0)
    module = ir.parse("graph(%x: float32[n, 5, 4, 128]) { return }")
    b, weights = ir.Builder(module), rng.uniform(-1, 1, shape).astype(np.float32)
    result = b.emit(op, *module.body.arguments, narrowed(b, weights, dtype, axis), np.ones(shape[axis], np.float32))
    module.add_output("y", b.emit(ops.Relu(), result))
    feeds = {"x": rng.standard_normal((2, 5, 4, 128), np.float32)}
    out = irc.compile(module, "numpy", tmp_path / "package").out
    assert (out / "weights.bin").stat().st_size < 0.6 * weights.nbytes

    tracemalloc.start()
    try:
        package = irc.load_package(out)
        np.testing.assert_allclose(package.Model().run(feeds)["y"], runtime.run(module, feeds)["y"], atol=2e-4)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in arrays.traces) < weights.nbytes / 2
