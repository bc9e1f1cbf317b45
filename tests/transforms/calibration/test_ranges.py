import numpy as np
import pytest

from irc.ir import ops
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.histograms import Histogram
from irc.transforms.calibration.ranges import best_grid, observe
from irc.transforms.calibration.runner import Runner
from tests.support.calibration.models import Net


def grid_before(op, rows):
    net = Net(None)
    histograms = observe(Runner(net.giving(net.emit(op, net.x))), [net.x], ({"x": row} for row in np.float32(rows)))
    return best_grid(histograms)


def ends(grid):
    return grid.numbers(np.int8([-128, 127]))


def test_a_histogram_is_the_same_in_whatever_order_its_range_grows():
    rows = np.random.default_rng(0).integers(-999, 999, (5, 100)) * np.float32([[2**-6], [0], [1], [2**-3], [4]])
    forward, backward = Histogram(), Histogram()
    for one, other in zip(rows, rows[::-1], strict=True):
        forward.add(one)
        backward.add(other)
    expected, _ = np.histogram(rows, len(forward.counts), (-4096, 4096))
    np.testing.assert_array_equal([forward.counts, backward.counts], [expected, expected])


def test_long_tails_are_clipped_where_that_costs_less():
    rows, new = np.random.default_rng(0).laplace(size=(2, 16, 50_000)).astype(np.float32)
    chosen, widest = grid_before(ops.Neg(), rows), Grid.of_constant(rows)
    assert np.square(chosen.rounded(new) - new).mean() < 0.85 * np.square(widest.rounded(new) - new).mean()


def test_few_values_leave_room_for_larger_ones():
    rows = np.random.default_rng(0).standard_normal((32, 4))
    low, high = ends(grid_before(ops.Neg(), rows))
    assert low < rows.min() and high > rows.max()


@pytest.mark.parametrize(
    ("op", "low", "high"), [(ops.Relu(), 0, None), (ops.HardSwish(), -3, None), (ops.HardSigmoid(0.25, 0.5), -2, 2)]
)
def test_no_values_are_spent_where_the_activation_is_flat(op, low, high):
    rows = np.random.default_rng(0).uniform(-30, 30, (8, 4000))
    np.testing.assert_allclose(ends(grid_before(op, rows)), [low, high or 30], atol=1)


def test_scores_that_a_softmax_ignores_are_clipped():
    rows = np.random.default_rng(0).uniform(-200, 0, (16, 10))
    rows[:, 0] = 5
    np.testing.assert_allclose(ends(grid_before(ops.Softmax(axis=0), rows)), [5 - np.log(10) - 5, 5], atol=0.1)


def test_pixels_keep_their_own_spacing():
    pixels = np.float32(np.random.default_rng(0).integers(10, 200, (8, 500)) / 255 - 0.45)
    errors = grid_before(ops.Neg(), pixels).rounded(pixels) - pixels
    assert np.ptp(errors) < 1e-6
