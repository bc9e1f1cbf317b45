"""Each tuned kernel, against the defining sum in float64."""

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


def convolve(x, weights, op):
    windows = taps(x, weights.shape[:-2], op.strides, op.dilations, op.pads)
    return sum(part @ weights[tap] if op.groups == 1 else part * weights[tap][0] for tap, part in windows)


SAME, NONE = ((1, 1), (1, 1)), ((0, 0), (0, 0))
CASES = [
    # kernel, image, weights, strides, dilations, pads
    ("pointwise", (5, 7, 6), (1, 1, 6, 4), (1, 1), (1, 1), NONE),
    ("pointwise", (61, 59, 9), (1, 1, 9, 50), (1, 1), (1, 1), ((0, 1), (2, 0))),
    ("pointwise", (3000, 20), (1, 20, 30), (1,), (1,), ((0, 0),)),
    ("conv_im2col", (9, 8, 5), (1, 1, 5, 3), (2, 2), (1, 1), NONE),
    ("conv_im2col", (67, 70, 3), (7, 5, 3, 33), (2, 1), (1, 1), ((3, 2), (0, 4))),
    ("conv_im2col", (13, 14, 4), (3, 2, 4, 5), (1, 3), (2, 3), SAME),
    ("conv_im2col", (900, 7), (5, 7, 40), (1,), (3,), ((6, 6),)),
    ("conv_winograd", (56, 60, 32), (3, 3, 32, 40), (1, 1), (1, 1), SAME),
    ("conv_winograd", (27, 29, 33), (3, 3, 33, 32), (1, 1), (1, 1), NONE),
    ("conv_winograd", (13, 15, 32), (3, 3, 32, 32), (1, 1), (1, 1), SAME),
    ("conv_depthwise", (45, 47, 24), (3, 3, 1, 24), (1, 1), (1, 1), SAME),
    ("conv_depthwise", (90, 91, 20), (3, 5, 1, 20), (2, 2), (1, 1), ((0, 1), (2, 2))),
    ("conv_depthwise", (20, 21, 3), (3, 3, 1, 3), (1, 3), (2, 2), NONE),
    ("conv_depthwise", (5, 6, 700), (3, 3, 1, 700), (2, 1), (1, 1), SAME),
    ("conv_depthwise", (50, 6), (3, 1, 6), (2,), (3,), ((1, 4),)),
]


@pytest.mark.parametrize("epilogue", ["plain", "relu6", "residual", "padded"])
@pytest.mark.parametrize(("kernel", "image", "filters", "strides", "dilations", "pads"), CASES)
def test_convolution(build, kernel, image, filters, strides, dilations, pads, epilogue):
    op = ops.Conv(strides=strides, dilations=dilations, pads=pads, groups=image[-1] // filters[-2])
    weights, bias = normal(*filters) / np.float32(np.prod(filters[:-1]) ** 0.5 / 3), normal(filters[-1])
    pool = ops.MaxPool(window=(2,) * len(strides), strides=(1,) * len(strides), pads=((1, 0),) * len(strides))
    b = Builder(Module())
    y = b.emit(op, b.module.add_input("x", TensorType(DType.FLOAT32, (dims.symbol("n"), *image))), weights, bias)
    skip = b.module.add_input("skip", y.type)
    if epilogue == "relu6":
        y = b.emit(ops.Clip(0, 6), y)
    elif epilogue != "plain":
        y = b.emit(ops.Relu(), b.add(y, skip))
    b.module.add_output("y", b.emit(pool, y) if epilogue == "padded" else y)
    package = build(b.module)
    assert f"k.{kernel}(" in package.source
    for batch in (1, 3, 0, 1):
        x = normal(batch, *image)
        expected = convolve(x, weights, op) + bias
        residual = normal(*expected.shape)
        if epilogue != "plain":
            expected = expected.clip(0, 6) if epilogue == "relu6" else (expected + residual).clip(0)
        if epilogue == "padded":
            expected = np.max([t for _, t in taps(expected, pool.window, pool.strides, pool.dilations, pool.pads)], 0)
        # F(4, 3) amplifies rounding severalfold.
        tolerance = 1.5e-4 if kernel == "conv_winograd" else 3e-5
        np.testing.assert_allclose(
            package.Model(threads=1 + batch).run({"x": x, "skip": residual})["y"], expected, atol=tolerance
        )


def test_exact_levels_do_without_winograd(build):
    text = "graph(%x: float32[1,30,30,32]) { %w = constant float32[3,3,32,32] 1 %y = conv(%x, %w, strides=[1,1]) return %y }"  # noqa: E501
    assert ["winograd" in build(text, level=level).source for level in (0, 1, 2)] == [False, False, True]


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
