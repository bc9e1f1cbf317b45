"""The vector kernels against the reference kernels, which share no code with them, under the sanitizers."""

import numpy as np
import pytest

from irc.ir import ops
from tests.support.c.batches import Batch
from tests.support.c.layer_cases import LAYERS, Maker


@pytest.fixture(scope="module")
def batch():
    return Batch({case.name: case.module for case in LAYERS}, level=2)


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case.name)
def test_layer(batch, case):
    assert f"CALL({case.kernel}," in batch.code_of(case.name)
    for threads in (1, 2):
        case.check(batch.run(case.name, case.feeds, threads))


@pytest.mark.parametrize("size", [14, 28])
def test_winograd_keeps_zeros_nans_and_outliers_to_their_windows(size):
    b = Maker("unusual")
    weights = b.filters(3, 3, 32, 32)
    y = b.emit(ops.Conv(strides=(1, 1), pads=((1, 1), (1, 1))), b.feed(1, size, size, 32, dynamic=()), weights)
    case = b.done("winograd", y)
    batch = Batch({"conv": case.module}, level=2)
    assert "CALL(winograd" in batch.source
    x = case.feeds["x0"]
    (clean,) = batch.run("conv", {"x0": x})
    x[0, 1:5, 1:6] = 0
    x[0, 9, 2, 3], x[0, 2, 10, 0], x[0, 10, 10, 7] = np.nan, np.inf, 1e12
    (result,) = batch.run("conv", {"x0": x})
    assert (result[0, 2:4, 2:5] == 0).all()
    assert np.isnan(result).any(-1).sum() == np.isinf(result).any(-1).sum() == 9
    np.testing.assert_allclose(result[0, 8, 8:], clean[0, 8, 8:], atol=2e-5)


def test_sums_over_a_large_image_keep_their_digits():
    b = Maker("image")
    x = b.feed(array=100 + 2 * b.normal(1, 1080, 1920, 3), dynamic=())
    case = b.done("", b.emit(ops.LayerNorm((1, 2), 1e-5), x), b.emit(ops.ReduceMean((1, 2)), x))
    normed, mean = Batch({"norm": case.module}).run("norm", case.feeds)
    exact = case.feeds["x0"].astype(np.float64)
    np.testing.assert_allclose(mean, exact.mean((1, 2)), rtol=2e-7)
    np.testing.assert_allclose(normed, (exact - exact.mean((1, 2))) / np.sqrt(exact.var((1, 2)) + 1e-5), atol=2e-5)
