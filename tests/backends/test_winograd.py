import numpy as np
import pytest

from irc.backends.winograd import may_use_winograd
from irc.ir import Builder, DType, Module, TensorType, ops

TRAINED = np.random.default_rng(0).standard_normal((3, 3, 32, 32)).astype(np.float32)


def is_allowed(weights, read=lambda b, y: y, layout="channels_last", **attributes):
    b = Builder(Module())
    x = b.module.add_input("x", TensorType(DType.FLOAT32, (1, 32, 32, 32)))
    op = ops.Conv(**{"strides": (1, 1), "layout": layout} | attributes)
    y = b.emit(op, x, weights(b) if callable(weights) else weights)
    b.module.add_output("y", read(b, y))
    return may_use_winograd(y.node)


def with_last_filter(values):
    weights = TRAINED.copy()
    weights[..., -1] = values
    return weights


@pytest.mark.parametrize(
    "weights",
    [
        TRAINED,
        (TRAINED.view(np.uint32) & 0xFFFF0000).view(np.float32),
        lambda b: b.cast(b.const(TRAINED.astype(np.float16)), DType.FLOAT32),
        np.rint(TRAINED * 30) * np.float32(0.0123),
        with_last_filter(0),
        with_last_filter(1e-44),
    ],
)
def test_trained_weights_may(weights):
    assert is_allowed(weights)


@pytest.mark.parametrize(
    "weights",
    [
        np.ones_like(TRAINED),
        np.rint(TRAINED * 30_000),
        np.rint(TRAINED * 30) / 256,
        np.sign(TRAINED) / 288,
        lambda b: b.cast(b.const((TRAINED * 30).astype(np.int8)), DType.FLOAT32),
        with_last_filter(1),
        with_last_filter(np.inf),
        with_last_filter(np.nan),
        lambda b: b.module.add_input("w", TensorType(DType.FLOAT32, TRAINED.shape)),
    ],
)
def test_weights_whose_sums_may_be_exact_or_not_finite_may_not(weights):
    assert not is_allowed(weights)


def test_filters_are_found_in_either_layout():
    assert is_allowed(TRAINED.transpose(3, 2, 0, 1), layout="channels_first")
    assert not is_allowed(with_last_filter(1).transpose(3, 2, 0, 1), layout="channels_first")


def test_only_plain_windows_may():
    assert not is_allowed(TRAINED, strides=(2, 1))
    assert not is_allowed(TRAINED, dilations=(1, 2))
    assert not is_allowed(TRAINED[:2])


@pytest.mark.parametrize(
    "read",
    [
        lambda b, y: b.emit(ops.Equal(), y, 0),
        lambda b, y: b.emit(ops.Greater(), b.transpose(b.emit(ops.Relu(), y), (0, 3, 1, 2)), 0),
        lambda b, y: b.cast(b.mul(y, 255), DType.UINT8),
        lambda b, y: b.emit(ops.ArgMax(axis=1), y),
    ],
)
def test_a_result_that_is_tested_may_not(read):
    assert not is_allowed(TRAINED, read)


def test_a_test_behind_another_layer_does_not_count():
    assert is_allowed(TRAINED, lambda b, y: b.emit(ops.Greater(), b.emit(ops.Conv(strides=(1, 1)), y, TRAINED), 0))
