import numpy as np
import pytest

from irc import runtime
from irc.ir import ops, verify
from irc.transforms.calibration import calibrator
from irc.transforms.calibration.equalization import equalize
from irc.transforms.calibration.selection import select
from tests.support.calibration.models import Net, feeds, fidelity, is_usual, nodes, quantised

UNEVEN = np.float32([1, 0.01, 0.1, 0.02, 0.5, 0.003])
FIRST = "channels_first"


def transposed(net, x, groups):
    op = ops.ConvTranspose(strides=(2, 2), groups=groups)
    return net.layer(op, x, net.normal(2, 2, 2, 6), net.normal(2 * groups))


# What lies between a convolution with uneven channels and the output, if the gains can pass it.
PASSED = {
    "relu": lambda net, x: net.conv(net.emit(ops.Relu(), x), 4),
    "depthwise": lambda net, x: net.conv(net.conv(x, 12, groups=6, activation="relu"), 4),
    "grouped": lambda net, x: net.conv(x, 4, groups=2),
    "transposed": lambda net, x: transposed(net, x, 1),
    "transposed in groups": lambda net, x: transposed(net, x, 3),
    "channels first": lambda net, x: net.conv(
        net.conv(net.transpose(x, (0, 3, 1, 2)), 6, UNEVEN, 2, FIRST), 4, 1, 1, FIRST
    ),
    "residual": lambda net, x: net.conv(net.add(x, net.conv(x, 6, UNEVEN)), 4),
    "constants": lambda net, x: net.conv(net.mul(net.sub(0.01, x), net.normal(6)), 4),
    "prelu": lambda net, x: net.conv(net.emit(ops.PRelu(), x, net.normal(6)), 4),
    "gate": lambda net, x: net.conv(net.mul(net.emit(ops.Sigmoid(), net.conv(net.x, 6)), x), 4),
    "concat": lambda net, x: net.conv(net.concat([net.x, x, net.conv(x, 2)], 3), 4),
    "concat in space": lambda net, x: net.conv(net.concat([x, net.conv(net.x, 6, UNEVEN)], 1), 4),
    "pool": lambda net, x: net.conv(net.emit(ops.MaxPool(strides=(2, 2), window=(2, 2)), x), 4),
    "pad": lambda net, x: net.conv(net.pad(x, [(0, 0), (1, 2), (0, 0), (0, 0)]), 4),
    "mean": lambda net, x: net.dense(net.emit(ops.ReduceMean((1, 2), keepdims=False), x), 4),
    "flatten": lambda net, x: net.dense(net.reshape(x, [1, -1]), 4),
    "flatten channels first": lambda net, x: net.dense(net.reshape(net.transpose(x, (0, 3, 1, 2)), [1, -1]), 4),
    "float op": lambda net, x: net.emit(ops.Sin(), x),
}
BLOCKED = {
    "output": lambda net, x: x,
    "sigmoid": lambda net, x: net.conv(net.emit(ops.Sigmoid(), x), 4),
    "square": lambda net, x: net.conv(net.mul(x, x), 4),
    "sum with an input": lambda net, x: net.conv(net.add(x, net.concat([net.x, net.x], 3)), 4),
    "fill": lambda net, x: net.conv(net.pad(x, [(0, 0), (1, 2), (0, 0), (0, 0)], 1.0), 4),
    "mean of channels": lambda net, x: net.dense(net.emit(ops.ReduceMean((3,), keepdims=False), x), 4),
    "layer on another axis": lambda net, x: net.dense(net.transpose(x, (0, 3, 1, 2)), 4),
    "split channels": lambda net, x: net.dense(net.reshape(x, [1, 16, 2, 3]), 4),
}


@pytest.mark.parametrize("name", [*PASSED, *BLOCKED])
def test_it_changes_weights_and_no_output(name):
    net = Net(1, 4, 4, 3)
    module = net.giving((PASSED | BLOCKED)[name](net, net.conv(net.x, 6, UNEVEN)))
    after, samples = module.clone(), feeds(module, 24)
    equalize(after, select(after, is_usual, {}), samples)
    verify(after)
    old, new = (nodes(each, ops.Conv)[0].operands[1].const for each in (module, after))
    assert np.array_equal(old, new) == (name in BLOCKED)
    (sample,) = feeds(module, 1, seed=5)
    np.testing.assert_allclose(runtime.run(after, sample)["y"], runtime.run(module, sample)["y"], rtol=1e-4, atol=1e-5)


def test_a_relu6_still_clips_what_it_clipped():
    net = Net(1, 8, 8, 3)
    module = net.giving(net.conv(net.conv(net.x, 6, 8 * UNEVEN, activation="relu6"), 6, groups=6))
    after, samples = module.clone(), feeds(module, 32)
    equalize(after, select(after, is_usual, {}), samples)
    assert fidelity(after, module, samples) > 100
    old, new = (nodes(each, ops.Conv)[0].operands[1].const[0, 0, 0] for each in (module, after))
    assert new[0] == old[0] and new[-1] / old[-1] > 10

    untouched = module.clone()
    equalize(untouched, select(untouched, lambda _: False, {}), samples)
    assert str(untouched) == str(module)


@pytest.mark.parametrize(("clamp", "grows"), [(ops.Identity(), True), (ops.Clip(-1, 300), False)])
def test_the_short_side_of_a_range_grows_unless_it_is_clamped(clamp, grows):
    net = Net(1, 8, 8, 3)
    x = net.layer(ops.Dense(), net.x, net.normal(3, 16), [200] + [0] * 15)
    module = net.giving(net.conv(net.emit(clamp, x), 16, groups=16))
    after, samples = module.clone(), feeds(module, 32)
    equalize(after, select(after, is_usual, {}), samples)
    assert fidelity(after, module, samples) > 100
    old, new = (nodes(each, ops.Dense)[0].operands[1].const[0] for each in (module, after))
    assert (np.median(new / old) > 8) == grows


@pytest.mark.parametrize("between", [ops.Relu(), ops.Sin()])
def test_small_channels_gain_precision(monkeypatch, between):
    net = Net(1, 8, 8, 3)
    gains = np.float32([1, *[0.01] * 15])
    x = net.emit(between, net.conv(net.x, 16, gains))
    module = net.giving(net.conv(x, 16, 1 / gains, groups=16))
    equalised = fidelity(quantised(module)[0], module)
    monkeypatch.setattr(calibrator, "equalize", lambda *_: [])
    assert equalised > fidelity(quantised(module)[0], module) + 15
