import numpy as np
import pytest
from onnx import helper

import irc
from irc import onnx_backend
from tests.support.onnx.models import floats, parse


def test_inputs_by_position_or_name():
    prepared = onnx_backend.prepare(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    x = floats(3)
    for inputs in (x, [x], {"x": x}):
        np.testing.assert_array_equal(prepared.run(inputs)["y"], -x)
    with pytest.raises(irc.Error, match="takes 1 inputs"):
        prepared.run([x, x])


def test_axes_fed_at_run_time_may_change_between_runs():
    model = parse("g (float[2,3] x, int64[1] axes) => (y) { y = ReduceSum<keepdims=0>(x, axes) }")
    prepared = onnx_backend.prepare(model)
    for axis, x in ((0, floats(2, 3)), (1, floats(2, 3)), (0, floats(2, 3) + 1)):
        np.testing.assert_allclose(prepared.run([x, np.array([axis])])[0], x.sum(axis), rtol=1e-6)


def test_an_initializer_can_be_overridden():
    prepared = onnx_backend.prepare(parse("g (float[2] x, float[2] w) => (y) { y = Mul(x, w) }", w=floats(2)))
    x = np.float32([2, 3])
    np.testing.assert_array_equal(prepared.run([x])[0], x * floats(2))
    np.testing.assert_array_equal(prepared.run({"x": x, "w": x})[0], [4, 9])


def test_run_node():
    (y,) = onnx_backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [np.int32([5]), np.int32([2])])
    np.testing.assert_array_equal(y, [3])


def test_only_the_cpu_is_supported():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:0")
