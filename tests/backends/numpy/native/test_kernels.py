"""Each wrapper against its NumPy twin, on awkward sizes, strided operands, NaN and infinity."""

import os
import subprocess
import sys

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irc.backends.numpy.native.build import find_toolchain
from irc.runtime.native import cells, codes, layers, loops, panels, rows
from irc.runtime.native.library import NATIVE
from irc.runtime.numpy import convolution, depthwise, images, winograd
from irc.runtime.numpy.arena import ARENA, Arena
from irc.runtime.numpy.rows import norm_rows, softmax_rows
from irc.runtime.reference import attention, quantization, recurrent, spatial
from tests.backends.numpy.native.libraries import load_kernels, toolchain_for

SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
WIDTHS = [1, 2, 3, 7, 15, 16, 17, 33, 48, 63, 64, 65, 130]


@pytest.fixture(scope="module", autouse=True, params=[16, 8, 4], ids="{}_lanes".format)
def _library(request):
    if not (toolchain := toolchain_for(request.param)):
        pytest.skip("this processor has no vectors so wide")
    if SANITIZED:
        toolchain = attrs.evolve(toolchain, command=(*toolchain.command, "-fsanitize=address"))
    load_kernels(toolchain)
    yield
    NATIVE.library = None


class Draw:
    """Random operands. In some examples they hold NaN and infinities, and in some they are strided views."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.special = self.one(False, False, True)

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def data(self, *shape):
        wider = self.weights(*(size + 1 for size in shape))[tuple(map(slice, shape))]
        x = self.one(wider, wider.copy(), wider.copy(), wider.copy("F"), np.flip(wider))
        for value in (np.nan, np.inf, -np.inf) if self.special and x.size else ():
            x[tuple(self.rng.integers(shape))] = self.one(value, 0)
        return x

    def epilogue(self, shape):
        return {"residual": self.one(None, self.data(*shape)), "activation": self.one("none", "relu", "relu6")}

    def pair(self, *choices):
        return self.one(*choices), self.one(*choices)


def examples(test):
    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(seed=st.integers(0, 2**32), threads=st.sampled_from([1, 3]))
    def run(seed, threads):
        outer = ARENA.set(Arena(threads))
        with np.errstate(all="ignore"):
            test(Draw(seed))
        ARENA.reset(outer)

    return run


def packed(matrices):
    return panels.open_panels(panels.pack_panels(matrices, NATIVE.lanes), matrices.shape[-1])


def assert_close(actual, expected, atol=2e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=atol)


def assert_fills_interior(wrapper, expected, *operands, atol=2e-5, **keywords):
    canvas = np.full([size + 2 for size in expected.shape], 7, np.float32)
    out = canvas[1:-1, 1:-1, 1:-1, 1:-1]
    assert_close(wrapper(*operands, out=out, **keywords), expected, atol)
    out[...] = 7
    assert (canvas == 7).all()


@examples
def test_pointwise(d):
    leading = d.one((), (0,), (d.one(*range(1, 20)),), (2, 131), (2, 5, 9), (2, 1, 3, 2))
    inner, outer = d.one(*WIDTHS, 513, 1100), d.one(*WIDTHS)
    x, weights, bias = d.data(*leading, inner), d.weights(inner, outer) / inner**0.5, d.one(None, d.data(outer))
    keywords = d.epilogue((*leading, outer))
    expected = convolution.pointwise(x, weights, bias, **keywords)
    assert_close(layers.native_pointwise(x, packed(weights), bias, **keywords), expected)


@examples
def test_im2col(d):
    window, inner, outer = d.pair(1, 2, 3), d.one(*WIDTHS, 520), d.one(*WIDTHS)
    x = d.data(d.one(0, 1, 1, 2), d.one(5, 6, 23), d.one(5, 12), inner)
    weights = d.weights(window[0] * window[1] * inner + 1, outer) / (4 * inner) ** 0.5
    keywords = {"window": window, "strides": d.pair(1, 1, 2, 3), "dilations": d.pair(1, 1, 2)}
    keywords |= d.epilogue(convolution.conv_im2col(x, weights, **keywords).shape)
    expected = convolution.conv_im2col(x, weights, **keywords)
    assert_fills_interior(layers.native_conv_im2col, expected, x, packed(weights), **keywords)


@examples
def test_winograd(d):
    step, inner, outer, batch = d.one(2, 4), d.one(*WIDTHS), d.one(*WIDTHS), d.one(0, 1, 1, 3)
    height, width = d.pair(1, 4, 7, 13, 34)
    excess, d.special = (-height % step, -width % step), False
    x = d.data(batch, height + excess[0] + 2, width + excess[1] + 2, inner)
    filters = d.weights(3, 3, inner, outer) / (9 * inner) ** 0.5
    weights = winograd.winograd_weights(filters, step + 2)
    bias, keywords = d.one(None, d.data(outer)), d.epilogue((batch, height, width, outer)) | {"excess": excess}
    expected = winograd.conv_winograd(x, weights, bias, filters=filters, **keywords)
    assert_fills_interior(layers.native_conv_winograd, expected, x, packed(weights), bias, **keywords)


@pytest.mark.parametrize("side", [4, 6])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_winograd_spoils_what_the_direct_sum_does_and_no_more_than_its_tiles(side, value):
    d = Draw(0)
    x, weights = d.weights(1, 14, 14, 5), winograd.winograd_weights(d.weights(3, 3, 5, 3), side)
    x[0, 5, 7, 2] = value
    spoiled = ~np.isfinite(layers.native_conv_winograd(x, packed(weights)))
    assert spoiled.sum() == spoiled[0, :8, 4:8].sum()
    assert spoiled[0, 3:6, 5:8].all()


@examples
def test_depthwise_and_pooling(d):
    window, channels, strides = d.pair(1, 2, 3), d.one(*WIDTHS), d.pair(1, 2, 3)
    x = d.data(d.one(0, 1, 2), d.one(5, 19), d.one(5, 9, 10, 31), channels)
    operands = x, d.weights(*window, channels), d.one(None, d.data(channels))
    keywords = {"strides": strides, "dilations": d.pair(1, 2)}
    keywords |= d.epilogue(depthwise.conv_depthwise(*operands, **keywords).shape)
    expected = depthwise.conv_depthwise(*operands, **keywords)
    assert_fills_interior(layers.native_conv_depthwise, expected, *operands, **keywords)
    expected = images.max_pool_image(x, window=window, strides=strides)
    assert_fills_interior(layers.native_max_pool_image, expected, x, window=window, strides=strides, atol=0)
    keywords = {"window": window, "strides": strides, "dilations": d.pair(1, 2), "pads": ((0, 0), (0, 0))}
    keywords |= {"layout": "channels_last", "ceil_mode": False, "count_pads": False}
    assert_fills_interior(layers.native_avg_pool, spatial.avg_pool(x, **keywords), x, **keywords)


@examples
def test_norm_and_softmax(d):
    columns = d.one(*WIDTHS, 2500)
    x = d.data(*d.one((), (0,), (3, 70)), columns)
    operands = x, d.one(None, d.data(1, columns), d.data(1)), d.one(None, d.data(columns))
    keywords = {"centre": d.one(False, True), "epsilon": 1e-2}
    assert_close(rows.native_norm_rows(*operands, **keywords), norm_rows(*operands, **keywords))
    x *= d.one(1, 40)
    assert_close(rows.native_softmax_rows(x), softmax_rows(x), atol=1e-37)


@examples
def test_reductions(d):
    x = d.data(d.one(0, 1, 3), d.one(0, 1, 5, 70), d.one(1, 3), d.one(*WIDTHS))
    keywords = {"axes": d.one((0,), (1,), (1, 2), (3,), (0, 1, 2, 3)), "keepdims": d.one(False, True)}
    for kind, twin in rows.REDUCTION_TWINS.items():
        expected = np.asarray(twin(x.astype(np.float64), **keywords), np.float32)
        assert_close(rows.native_reduce(x, kind=kind, **keywords), expected, atol=1e-4)


@examples
def test_attention(d):
    stack, queries, keys = d.one((), (3,), (2, 3), (0, 2)), d.one(0, 1, 5, 53), d.one(0, *WIDTHS, 600)
    (depth, width), shared = d.pair(*WIDTHS), d.one(stack, stack[1:])
    mask = d.one(None, d.data(keys), d.data(queries, 1), d.data(*stack, queries, keys))
    d.special = False  # which infinite score wins depends on the order of the sums
    operands = d.data(*stack, queries, depth), d.data(*shared, keys, depth), d.data(*shared, keys, width), mask
    operands[0].flat[:1] = d.one(0, np.nan)
    scale = depth**-0.5
    assert_close(rows.native_attention(*operands, scale=scale), attention.attention(*operands, scale=scale))


@examples
def test_recurrent_cells(d):
    batch, (inputs, hidden) = d.one(0, 1, 2, 25), d.pair(*WIDTHS)
    x, states = d.data(d.one(0, 1, 6), batch, inputs), [d.weights(batch, hidden) for _ in range(2)]
    functions = ("sigmoid", 0, 0), ("tanh", 0, 0), ("tanh", 0, 0)
    common = {"reverse": d.one(False, True), "clip": np.inf}
    lstm, gru = {"functions": functions, "cell_clip": np.inf}, {"functions": functions[:2], "linear_before_reset": True}
    for wrapper, twin, gates, rest, keywords in [
        (cells.native_lstm, recurrent.lstm, 4, [d.weights(4 * hidden), *states], lstm),
        (cells.native_gru, recurrent.gru, 3, [d.weights(2, 3 * hidden), states[0]], gru),
    ]:
        matrices = [d.weights(size, gates * hidden) / size**0.5 for size in (inputs, hidden)]
        results = wrapper(x, *map(packed, matrices), *rest, **common, **keywords)
        for actual, expected in zip(results, twin(x, *matrices, *rest, **common, **keywords), strict=True):
            assert_close(actual, expected)


@examples
def test_integer_product(d):
    def random_codes(dtype, *shape):
        return d.rng.choice(np.array([0, 127, 128, 255, 3, 200], np.uint8), shape).view(dtype)

    (left, right), inner, outer = d.pair(np.uint8, np.int8), d.one(*WIDTHS, 1031), d.one(*WIDTHS)
    a, b = (
        random_codes(left, *d.one((), (0,), (2, 29), (d.one(*range(1, 12)),)), inner),
        random_codes(right, inner, outer),
    )
    a_zero, b_zero = d.one(None, random_codes(left, 1)), random_codes(right, outer)
    expected = (a.astype(int) - (0 if a_zero is None else a_zero)) @ (b.astype(int) - b_zero)
    actual = codes.native_matmul_centred(a, panels.open_code_panels(b, b_zero), a_zero, span=1)
    np.testing.assert_array_equal(actual, expected.astype(np.int32), strict=True)


@examples
def test_dynamic_quantize(d):
    x = d.data(d.one(0, 1, 9), d.one(*WIDTHS))
    x = d.one(x, np.abs(x), -np.abs(x), x * 0, x.round())
    for actual, expected in zip(codes.native_dynamic_quantize(x), quantization.dynamic_quantize(x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@examples
def test_copies_between_any_strides(d):
    shape = d.one((), (9000,), (3, 5000), (0, 2), (2, 3, 2, 2, 3, 2, 2, 2), (5, 1, d.one(*WIDTHS)), (70, 3, 1))
    x = d.data(*(d.one(size, size, 1) for size in shape)) if shape else np.float32(2)
    out = d.data(*shape) if shape else np.zeros((), np.float32)
    loops.native_copyto(out, x)
    np.testing.assert_array_equal(out, np.broadcast_to(x, shape))


def test_operands_are_checked_before_c_sees_them():
    d = Draw(0)
    x, weights = d.weights(1, 4, 4, 3), packed(d.weights(3, 5))
    for error, operands, keywords in [
        (TypeError, [x.astype(np.float64), weights], {}),
        (ValueError, [x[..., :2], weights], {}),
        (ValueError, [x, weights, d.weights(4)], {}),
        (ValueError, [x, weights], {"residual": x}),
        (ValueError, [x, weights], {"out": d.weights(1, 4, 3, 5)}),
        (ValueError, [x, weights], {"out": d.weights(1, 4, 4, 10)[..., ::2]}),
        (ValueError, [x, weights], {"out": np.broadcast_to(np.float32(0), (1, 4, 4, 5))}),
    ]:
        with pytest.raises(error):
            layers.native_pointwise(*operands, **keywords)
    with pytest.raises(ValueError, match="does not fit"):
        layers.native_max_pool_image(x, window=(7, 1), strides=(1, 1))
    with pytest.raises(ValueError, match="whole tiles"):
        layers.native_conv_winograd(x, packed(d.weights(6, 6, 3, 2)))


@pytest.mark.slow
def test_under_address_sanitizer():
    ask = [*find_toolchain().command, "-print-file-name=libasan.so"]
    runtime = subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    if not os.path.isabs(runtime):
        pytest.skip("the compiler has no libasan")
    environment = os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "pytest", "-qxs", __file__, "-k", f"{NATIVE.lanes}_lanes"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[:4000]
