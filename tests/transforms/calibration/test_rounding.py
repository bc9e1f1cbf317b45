import numpy as np
import pytest

from irc import runtime
from irc.ir import ops
from irc.runtime.interpreter import evaluate
from irc.transforms.calibration import patches
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.rounding import BiasCorrection, Regression, round_with_feedback
from irc.transforms.calibration.weights import round_to_nearest
from tests.support.calibration.models import Net, nodes

GRID = Grid.covering(-8, 8)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_products_are_the_convolution(monkeypatch, layout, groups):
    monkeypatch.setattr(patches, "_MAX_DEPTH", 8)
    net = Net(1, 6, 6, 6)
    module, x = net.giving(net.conv(net.x, 12, groups=groups, layout=layout)), net.normal(1, 6, 6, 6)
    (node,) = nodes(module, ops.Conv)
    products, (_, weights, bias) = patches.Products.of(node), (operand.const for operand in node.operands)
    matrices, windows = products.matrices(weights), products.windows(x)
    sums = (matrices.swapaxes(2, 3) @ products.patches(windows.reshape(36, 3, 3, 6))).sum(1).reshape(12, 36)
    expected = np.moveaxis(runtime.run(module, {"x": x})["y"], node.op.channel_axis(4), 0).reshape(12, 36)
    np.testing.assert_allclose(sums + bias[:, None], expected, atol=1e-5)
    np.testing.assert_array_equal(products.weights(matrices), weights)


def test_feedback_pays_for_correlated_inputs_and_changes_nothing_for_others():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((2000, 100)).cumsum(1), rng.uniform(-100, 100, (100, 8))
    qvalues = round_with_feedback(weights, x.T @ x)
    assert np.square(x @ (qvalues - weights)).mean() < 0.1 * np.square(x @ (np.rint(weights) - weights)).mean()
    np.testing.assert_array_equal(round_with_feedback(weights, np.eye(100)), np.rint(weights))


@pytest.mark.parametrize(
    ("kind", "distort"), [(BiasCorrection, lambda x: x + 0.2), (Regression, lambda x: 0.9 * x + 0.2)]
)
def test_errors_from_upstream_are_made_up_for(kind, distort):
    net = Net(4000, 8)
    (node,) = nodes(net.giving(net.dense(net.x, 4)), ops.Dense)
    fit = kind(node, GRID, GRID, *[1] * (kind is Regression))
    fit.add(x := net.normal(4000, 8), distort(x))
    (expected,) = evaluate(node.op, [new := net.normal(100, 8), *(operand.const for operand in node.operands[1:])])

    def error(weights):
        return np.abs(evaluate(node.op, [distort(new), *weights.floats(node.op)])[0] - expected).mean()

    assert error(fit.weights()) < 0.1 * error(round_to_nearest(node, GRID, GRID))
