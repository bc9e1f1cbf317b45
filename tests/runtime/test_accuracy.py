"""Long sums keep their digits in every layout. The data is 100 ± 2, on which a running float32 sum drifts."""

import itertools

import numpy as np
import pytest

from irc.ir import ops
from irc.runtime.interpreter import evaluate
from irc.runtime.numpy.depthwise import conv_depthwise
from irc.runtime.numpy.rows import norm_rows
from tests.support.kernels import normal

ULP = float(np.finfo(np.float32).eps)


def offset(*shape):
    return normal(*shape) * 2 + 100


def layouts(x):
    """The same elements in every order of the axes, with gaps, and backwards."""
    for order in itertools.permutations(range(x.ndim)):
        yield np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))
    yield x.repeat(2, 1)[:, ::2]
    yield np.flip(np.flip(x).copy())


def assert_within(actual, exact, ulps):
    assert (actual.dtype, actual.shape) == (np.float32, exact.shape)
    assert np.abs(actual - exact).max() <= ulps * ULP * np.abs(exact).max()


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize("axes", [(0,), (0, 1), (0, 2), (0, 1, 2)])
def test_reductions_and_norms(axes):
    x = offset(20_011, 5, 3)
    wide = x.astype(np.float64)
    cases = [
        (ops.ReduceSum(axes, keepdims=False), wide.sum(axes), 2),
        (ops.ReduceMean(axes, keepdims=True), wide.mean(axes, keepdims=True), 2),
        (ops.RmsNorm(axes, 0), wide / np.sqrt((wide * wide).mean(axes, keepdims=True)), 3),
        # One ulp of the mean is 50 of a deviation, and the largest result is 4 deviations.
        (ops.LayerNorm(axes, 1e-5), standardised(wide, axes), 25),
    ]
    for stored, (op, exact, ulps) in itertools.product(layouts(x), cases):
        assert_within(evaluate(op, [stored])[0], exact, ulps)


def test_softmax_and_einsum():
    x = normal(100_003, 3) / 16
    exact = softmax(x.astype(np.float64), 0)
    for stored in layouts(x):
        assert_within(evaluate(ops.Softmax(0), [stored])[0], exact, 4)
        assert_within(evaluate(ops.LogSoftmax(0), [stored])[0], np.log(exact), 2)
        assert_within(evaluate(ops.Einsum("ab->b"), [stored + 100])[0], (x + 100).sum(0, np.float64), 2)


@pytest.mark.parametrize(("size", "window", "stride"), [(400, 400, 1), (400, 200, 200), (70, 33, 1)])
def test_windows(size, window, stride):
    x, ones = offset(1, size, size, 2), np.ones((window, window, 1, 2), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (window, window), (1, 2))[:, ::stride, ::stride]
    exact, strides = windows.sum((4, 5), np.float64), (stride, stride)
    assert_within(evaluate(ops.AvgPool(window=(window, window), strides=strides), [x])[0], exact / window**2, 3)
    assert_within(evaluate(ops.Conv(strides=strides, groups=2), [x, ones])[0], exact, 8)
    assert_within(conv_depthwise(x, ones[:, :, 0], strides=strides), exact, 8)


@pytest.mark.parametrize("width", [100, 768, 32_768])
@pytest.mark.parametrize("order", "CF")
def test_tuned_layer_norm(width, order):
    x = np.asarray(offset(8, width), order=order)
    result = norm_rows(x, centre=True, epsilon=1e-5, any_order=True, out=np.empty(x.shape, np.float32))
    assert_within(result, standardised(x.astype(np.float64), 1), 3)


def test_a_running_sum_of_float16_does_not_stall():
    (totals,) = evaluate(ops.CumSum(axis=0), [np.ones(5000, np.float16)])
    assert (totals.dtype, totals[-1]) == (np.float16, 5000)
