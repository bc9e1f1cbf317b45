"""Zeros, NaNs, infinities and outliers reach the outputs whose windows hold them, and no others."""

import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, ops

SAME = ((1, 1), (1, 1))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def by_groups(product, x, weights, groups, axis):
    parts = zip(np.split(x.astype(np.float64), groups, -1), np.split(weights, groups, -1), strict=True)
    return np.concatenate([(part[..., None] * product(matrix)).sum(axis) for part, matrix in parts], -1)


def direct(op, x, weights):
    """The defining sum in float64, with no product that the definition lacks."""
    window = weights.shape[:-2]
    if isinstance(op, ops.Conv):
        x = np.pad(x, [(0, 0), *op.pads, (0, 0)])
        counts = np.subtract(x.shape[1:-1], window) + 1
        taps = ((tap, x[(slice(None), *map(slice, tap, tap + counts, op.strides))]) for tap in np.ndindex(*window))
        return sum(by_groups(np.asarray, part, weights[tap], op.groups, -2) for tap, part in taps)
    reach = (np.array(x.shape[1:-1]) - 1) * op.strides + 1
    y = np.zeros((len(x), *(reach + window - 1), weights.shape[-2] * op.groups))
    for tap in np.ndindex(*window):
        reached = (slice(None), *map(slice, tap, tap + reach, op.strides))
        y[reached] += by_groups(np.transpose, x, weights[tap], op.groups, -2)
    return y


def layer(op, shape, weights, bias=None, residual=None):
    """Through `abs`, the operands lie in planned buffers, so that later runs replay the first one's steps."""
    b = Builder(Module())
    x = b.emit(ops.Abs(), b.module.add_input("x", TensorType(DType.FLOAT32, shape)))
    y = b.emit(op, x, weights, *([] if bias is None else [bias]))
    if residual is not None:
        y = b.emit(ops.Relu(), b.add(y, residual))
    b.module.add_output("y", b.concat([y, b.const(np.zeros((*y.shape[:-1], 1), np.float32))], y.rank - 1))
    return b.module


LAYERS = {
    "F(4,3)": ("conv_winograd", ops.Conv(strides=(1, 1), pads=SAME), (2, 25, 27, 32), (3, 3, 32, 32)),
    "F(2,3)": ("conv_winograd", ops.Conv(strides=(1, 1)), (1, 14, 15, 32), (3, 3, 32, 32)),
    "pixels": ("merged=", ops.Conv(strides=(1, 1), pads=SAME), (2, 9, 37, 3), (3, 3, 3, 1)),
    "pixels of a sequence": ("merged=", ops.Conv(strides=(2,)), (2, 99, 2), (7, 2, 3)),
    "groups": ("merged=", ops.Conv(strides=(1, 1), pads=SAME, groups=16), (2, 9, 8, 32), (3, 3, 2, 32)),
    "groups merged into one": ("merged=", ops.Conv(strides=(2, 1), groups=3), (1, 9, 8, 3), (3, 2, 1, 6)),
    "phases": ("conv_im2col", ops.ConvTranspose(strides=(2, 2)), (2, 7, 8, 4), (3, 3, 5, 4)),
    "whole phases": ("merged=", ops.ConvTranspose(strides=(2, 2)), (1, 7, 18, 4), (4, 4, 1, 4)),
    "phases with gaps": ("k.pointwise", ops.ConvTranspose(strides=(3,)), (1, 9, 4), (2, 2, 4)),
    "depthwise phases": ("conv_depthwise", ops.ConvTranspose(strides=(2, 3), groups=4), (1, 7, 8, 4), (3, 4, 1, 4)),
}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("method", "op", "shape", "filters"), LAYERS.values(), ids=list(LAYERS))
def test_one_input_reaches_only_its_windows(build, start, method, op, shape, filters, fused):
    clean, weights = np.abs(normal(*shape)), normal(*filters) / 8
    sizes = direct(op, clean, weights).shape
    bias, residual = (normal(sizes[-1]), normal(*sizes)) if fused else (None, None)
    package = build(layer(op, shape, weights, bias, residual))
    assert method in package.source
    model = start(package, 2 if fused else 1)
    for position, value in enumerate([1, np.nan, np.inf, 3e37, 1e12, 1]):
        x = clean.copy()
        x[-1, ..., position, 1][(5,) * (len(shape) - 3)] = value
        with np.errstate(invalid="ignore"):
            expected = direct(op, x, weights)
            expected = np.maximum(expected + bias + residual, 0) if fused else expected
        np.testing.assert_allclose(model.run({"x": x})["y"][..., :-1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("size", [12, 13, 14, 24, 25, 26])
def test_every_window_of_zeros_gives_zero(build, size):
    shape = (1, size, size, 32)
    package = build(layer(ops.Conv(strides=(1, 1), pads=SAME), shape, normal(3, 3, 32, 32)))
    assert "conv_winograd" in package.source
    for centre in range(size):
        x, hole = normal(*shape), slice(max(centre - 1, 0), centre + 2)
        x[0, hole, hole] = 0
        assert not package.run({"x": x})["y"][0, centre, centre].any()


def test_counts_stay_exact_through_a_scale(build):
    package = build("""graph(%x: float32[1,30,30,33]) {
        %w = constant float32[3,3,33,32] 1  %n = constant float32[] 297
        %a = conv(%x, %w, strides=[1,1])  %y = div(%a, %n)  return %y }""")
    mask = (normal(1, 30, 30, 1) > -1).repeat(33, -1).astype(np.float32)
    counts = direct(ops.Conv(strides=(1, 1)), mask, np.ones((3, 3, 33, 32))).astype(np.float32)
    np.testing.assert_array_equal(package.run({"x": mask})["y"], counts / np.float32(297))
