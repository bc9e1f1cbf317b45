"""Each tuned kernel, against the defining sum in float64."""

import re

import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, dims, ops

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def taps(x, window, strides, dilations, pads, fill=0):
    x = np.pad(x.astype(np.float64), [(0, 0), *pads, (0, 0)], constant_values=fill)
    for tap in np.ndindex(*window):
        index = [
            slice(t * d, n - (w - 1 - t) * d, s)
            for t, n, w, s, d in zip(tap, x.shape[1:], window, strides, dilations, strict=False)
        ]
        yield tap, x[(slice(None), *index)]


def ungrouped(weights, groups):
    """Block-diagonal, in float64."""
    block = np.ones((weights.shape[-2], weights.shape[-1] // groups))
    return np.concatenate([weights] * groups, -2) * np.kron(np.eye(groups), block)


def convolve(x, weights, op):
    windows = taps(x, weights.shape[:-2], op.strides, op.dilations, op.pads)
    if weights.shape[-2:] == (1, op.groups):
        return sum(part * weights[tap][0] for tap, part in windows)
    full = ungrouped(weights, op.groups)
    return sum(part @ full[tap] for tap, part in windows)


SAME, NONE = ((1, 1), (1, 1)), ((0, 0), (0, 0))
CASES = [
    # kernel, image, weights, strides, dilations, pads
    ("pointwise", (5, 7, 6), (1, 1, 6, 4), (1, 1), (1, 1), NONE),
    ("pointwise", (7, 7, 600), (1, 1, 600, 200), (1, 1), (1, 1), NONE),
    ("pointwise", (61, 59, 19), (1, 1, 19, 50), (1, 1), (1, 1), ((0, 1), (2, 0))),
    ("pointwise", (3000, 20), (1, 20, 30), (1,), (1,), ((0, 0),)),
    ("conv_im2col", (9, 8, 5), (1, 1, 5, 3), (2, 2), (1, 1), NONE),
    ("conv_im2col", (67, 70, 3), (7, 5, 3, 33), (2, 1), (1, 1), ((3, 2), (0, 4))),
    ("conv_im2col", (13, 14, 4), (3, 2, 4, 5), (1, 3), (2, 3), SAME),
    ("conv_im2col", (900, 7), (5, 7, 40), (1,), (3,), ((6, 6),)),
    ("conv_im2col", (20, 21, 8), (1, 1, 8, 96), (1, 1), (1, 1), NONE),
    ("conv_im2col", (7, 7, 70), (3, 3, 70, 130), (1, 1), (1, 1), SAME),
    ("conv_im2col", (20, 37, 6), (3, 3, 6, 3), (1, 1), (1, 1), SAME),
    ("conv_im2col", (1, 9001, 1), (1, 64, 1, 1), (1, 2), (1, 1), NONE),
    ("conv_im2col", (500, 4), (7, 4, 2), (3,), (1,), ((3, 3),)),
    ("conv_im2col", (2, 9, 4), (5, 3, 4, 9), (1, 1), (1, 12), ((2, 2), (12, 12))),
    ("conv_grouped", (30, 31, 64), (3, 3, 4, 64), (2, 1), (1, 1), SAME),
    ("conv_grouped", (9, 9, 60), (3, 3, 30, 160), (1, 1), (2, 1), SAME),
    ("conv_grouped", (200, 24), (5, 1, 48), (1,), (1,), ((2, 2),)),
    ("conv_winograd", (14, 14, 70), (3, 3, 70, 130), (1, 1), (1, 1), SAME),
    ("conv_winograd", (56, 60, 32), (3, 3, 32, 40), (1, 1), (1, 1), SAME),
    ("conv_winograd", (27, 29, 33), (3, 3, 33, 32), (1, 1), (1, 1), NONE),
    ("conv_winograd", (13, 15, 32), (3, 3, 32, 32), (1, 1), (1, 1), SAME),
    ("conv_depthwise", (45, 47, 24), (3, 3, 1, 24), (1, 1), (1, 1), SAME),
    ("conv_depthwise", (90, 91, 20), (3, 5, 1, 20), (2, 2), (1, 1), ((0, 1), (2, 2))),
    ("conv_depthwise", (20, 21, 3), (3, 3, 1, 3), (1, 3), (2, 2), NONE),
    ("conv_depthwise", (2, 30, 100), (5, 5, 1, 100), (1, 2), (1, 1), ((2, 2), (2, 2))),
    ("conv_depthwise", (5, 6, 700), (3, 3, 1, 700), (2, 1), (1, 1), SAME),
    ("conv_depthwise", (50, 6), (3, 1, 6), (2,), (3,), ((1, 4),)),
]


@pytest.mark.parametrize("epilogue", ["plain", "relu6", "residual", "padded"])
@pytest.mark.parametrize(("kernel", "image", "filters", "strides", "dilations", "pads"), CASES)
def test_convolution(build, start, kernel, image, filters, strides, dilations, pads, epilogue):
    op = ops.Conv(strides=strides, dilations=dilations, pads=pads, groups=image[-1] // filters[-2])
    weights, bias = normal(*filters) / np.float32(np.prod(filters[:-1]) ** 0.5 / 3), normal(filters[-1])
    pool = ops.MaxPool(window=(2,) * len(strides), strides=(1,) * len(strides), pads=((1, 0),) * len(strides))
    b = Builder(Module())
    # Through `tanh`, the operands lie in planned buffers, so that a second run replays the first one's steps.
    x = b.emit(ops.Tanh(), b.module.add_input("x", TensorType(DType.FLOAT32, (dims.symbol("n"), *image))))
    y = b.emit(op, x, weights, bias)
    skip = b.emit(ops.Tanh(), b.module.add_input("skip", y.type))
    if epilogue == "relu6":
        y = b.emit(ops.Clip(0, 6), y)
    elif epilogue != "plain":
        y = b.emit(ops.Relu(), b.add(y, skip))
    b.module.add_output("y", b.emit(pool, y) if epilogue == "padded" else y)
    package = build(b.module)
    assert f"k.{kernel}(" in package.source
    assert re.search(r"np.tanh\(x, out=(b\.|padded\[)", package.source)
    alone, together = start(package, 1), start(package, 3)
    for model, batch in [(alone, 1), (alone, 1), (together, 1), (together, 2), (together, 0), (together, 2)]:
        x = normal(batch, *image)
        expected = convolve(np.tanh(x), weights, op) + bias
        residual = normal(*expected.shape)
        if epilogue != "plain":
            expected = expected.clip(0, 6) if epilogue == "relu6" else (expected + np.tanh(residual)).clip(0)
        if epilogue == "padded":
            expected = np.max([t for _, t in taps(expected, pool.window, pool.strides, pool.dilations, pool.pads)], 0)
        # F(4, 3) amplifies rounding severalfold.
        tolerance = 1.5e-4 if kernel == "conv_winograd" else 3e-5
        np.testing.assert_allclose(model.run({"x": x, "skip": residual})["y"], expected, atol=tolerance)


def spread_out(x, weights, op):
    """Each input pixel adds a copy of the filters to the result."""
    window, full = weights.shape[:-2], ungrouped(weights, op.groups)
    spans = [(size - 1) * stride + 1 for size, stride in zip(x.shape[1:], op.strides, strict=False)]
    y = np.zeros((len(x), *(np.add(spans, window) - 1 + op.output_padding), full.shape[-2]))
    for tap in np.ndindex(*window):
        y[(slice(None), *map(slice, tap, np.add(tap, spans), op.strides))] += x @ full[tap].T
    return y[(slice(None), *(slice(before, -after or None) for before, after in op.pads))]


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolution(build, seed):
    draw = np.random.default_rng(seed).integers
    rank, groups = 1 + seed % 2, 1 if seed % 3 else 5
    window, sizes, strides = draw(1, 6, rank), draw(9, 12, rank), draw(1, 5, rank).tolist()
    pads, extra = tuple(map(tuple, draw(0, 5, (rank, 2)).tolist())), draw(0, strides).tolist()
    op = ops.ConvTranspose(strides=strides, pads=pads, output_padding=extra, groups=groups, activation="relu")
    weights = normal(*window, 3 if groups == 1 else 1, 5)
    bias, b = normal(weights.shape[-2] * groups), Builder(Module())
    x = b.module.add_input("x", TensorType(DType.FLOAT32, (2, dims.symbol("h"), *sizes[1:].tolist(), 5)))
    b.module.add_output("y", b.emit(op, x, weights, bias))
    package, x = build(b.module), normal(2, *sizes, 5)
    assert any(f"k.{kernel}(" in package.source for kernel in ("pointwise", "conv_im2col", "conv_depthwise"))
    np.testing.assert_allclose(package.run({"x": x})["y"], (spread_out(x, weights, op) + bias).clip(0), atol=1e-5)


def test_exact_levels_do_without_winograd(build):
    b = Builder(Module())
    x = b.module.add_input("x", TensorType(DType.FLOAT32, (1, 30, 30, 32)))
    b.module.add_output("y", b.emit(ops.Conv(strides=(1, 1)), x, normal(3, 3, 32, 32)))
    assert ["winograd" in build(b.module, level=level).source for level in (0, 1, 2)] == [False, False, True]


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_pool_of_negative_numbers(build, ceil_mode):
    attributes = f"window=[3,2], strides=[2,3], pads=[[1,1],[0,0]], ceil_mode={str(ceil_mode).lower()}"
    package = build(f"graph(%x: float32[2,70,64,17]) {{ %y = max_pool(%x, {attributes}) return %y }}")
    x, pads = -np.abs(normal(2, 70, 64, 17)), ((1, 2), (0, 1)) if ceil_mode else ((1, 1), (0, 0))
    expected = np.max([part for _, part in taps(x, (3, 2), (2, 3), (1, 1), pads, -np.inf)], 0)
    assert "max_pool_image" in package.source
    np.testing.assert_array_equal(package.run({"x": x})["y"], expected)


def test_dynamic_images_are_checked_before_they_are_viewed(build):
    package = build("""graph(%x: float32[1,h,w,c]) { %w = constant float32[5,5,2,1] 1
        %a = conv(%x, %w, strides=[1,1]) %y = neg(%a) return %y }""")
    assert package.run({"x": np.ones((1, 5, 6, 2), np.float32)})["y"].tolist() == [[[[-50], [-50]]]]
    with pytest.raises(ValueError, match="does not fit"):
        package.run({"x": normal(1, 2, 9, 2)})
    with pytest.raises(ValueError, match="need 2 input channels"):
        package.run({"x": normal(1, 9, 9, 3)})


def test_subnormal_weights_become_zeros_only_where_rounding_may_differ(build):
    text = "graph(%x: float32[1,1]) { %w = constant float32[1,2] [1e-40, 2e-38] %y = dense(%x, %w) return %y }"
    results = [build(text, level=level).run({"x": [[1]]})["y"][0] for level in (1, 2)]
    np.testing.assert_array_equal(results, np.float32([[1e-40, 2e-38], [0, 2e-38]]))
