import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import irc
from irc.backends.base import target_names
from irc.ir import OptionError, ops, parse
from irc.runtime import run
from tests.support import small_models as models
from tests.support.onnx.models import floats

NET = """g (float[1, 3, {height}, 5] x) => (float[1, 2, {height}, 5] y) {{
    a = Sub(x, mean)  b = Conv<pads=[1, 1, 1, 1]>(a, w)  y = Sigmoid(b) }}"""
BOTH = ("--layout", "x=nhwc", "--layout", "y=NHWC")


def write_net(height=6):
    return Path(models.write_onnx(NET.format(height=height), mean=floats(3, 1, 1), w=floats(2, 3, 3, 3))).resolve()


def count_transposes(model, target, layout):
    seen = []
    irc.compile(model, target, f"out_{target}", layout=layout, observers=[lambda run: seen.append(run.module)])
    return sum(isinstance(node.op, ops.Transpose) for node in seen[-1].walk())


@pytest.mark.parametrize("target", ["numpy", "onnx", "mnn", "ir"])
def test_the_result_is_verified_in_its_own_order(irc_command, shared_children, target):
    result = irc_command("compile", write_net(), "--target", target, "-o", Path("out").resolve(), *BOTH, "--verify")
    assert "x: float32[1, 6, 5, 3]  (was nchw)" in result.stdout
    assert "y: float32[1, 6, 5, 2]  (was nchw)" in result.stdout


@pytest.mark.parametrize("shape", [(1, 4, 5, 3), (1, 3, 4, 5)])
def test_verify_takes_an_array_in_either_order(irc_command, shared_children, shape):
    np.save("x.npy", floats(*shape))
    result = irc_command("verify", write_net("h"), *BOTH, "--input", "x.npy", "--json")
    assert json.loads(result.stdout)["verification"]["input_shapes"] == {"x": [1, 3, 4, 5]}


def test_values_are_those_of_the_source_transposed(irc_command):
    path, x = write_net(), floats(1, 3, 6, 5)
    package = irc.load_package(irc.compile(path, layout={"x": "nhwc", "y": "nhwc"}).out)
    expected = run(irc.load(path), {"x": x})["y"].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(package.run({"x": x.transpose(0, 2, 3, 1)})["y"], expected, atol=1e-6)


@pytest.mark.parametrize("target", [name for name in target_names() if name != "ir"])
def test_the_transposes_cancel(irc_command, target):
    if target in ("onnx", "mnn", "mace"):
        last = "%y = conv(%x, %w, strides=[1, 1])"
        model = parse(
            f"graph(%x: float32[1, 4, 5, 2]) {{ %w = constant float32[1, 1, 2, 2] [1, 2, 3, 4] {last} return %y }}"
        )
        assert count_transposes(model, target, {"x": "nchw", "y": "nchw"}) == 0
    else:
        assert count_transposes(write_net(), target, {"x": "nhwc", "y": "nhwc"}) == 0


def test_declared_sizes_follow_their_axes_also_through_ir_text(irc_command):
    irc_command("compile", write_net("rows"), "--target", "ir", "-o", "m.ir", *BOTH)
    graph = onnx.load(irc.compile("m.ir", "onnx", "out.onnx").out).graph
    sizes = [[size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim] for port in graph.output]
    assert sizes == [[1, "rows", 5, 2]]


def test_a_default_follows_its_input(irc_command):
    module = parse("graph(%x: float32[1, 2, 3]) { %y = neg(%x)  return %y }")
    module.defaults["x"] = floats(1, 2, 3)
    package = irc.load_package(irc.compile(module, out="package", layout={"x": "nhwc"}).out)
    np.testing.assert_array_equal(package.run({})["y"], -module.defaults["x"])


def test_an_input_that_has_the_order_stays(irc_command):
    result = irc_command("compile", "model.pb", "--layout", "image=nhwc")
    assert "'image' is nhwc already" in result.stderr
    assert "image: float32[batch, 16, 16, 1]\n" in result.stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("imag=nchw", "no such input or output; did you mean 'image'"),
        ("image=hwc", "must be nhwc or nchw, not 'hwc'"),
        ("probabilities=nchw", "needs batch, channel and spatial axes"),
    ],
)
def test_bad_requests_are_refused(irc_command, flag, message):
    assert message in irc_command("compile", "model.pb", "--layout", flag, status=1).stderr
    assert not Path("model_numpy").exists()


def test_an_image_without_a_batch_axis_is_refused(irc_command):
    text = "g (float[3, 4, 5] x) => (float[1, 2, 4, 5] y) { a = Unsqueeze(x, axes)  y = Conv(a, w) }"
    path = models.write_onnx(text, axes=np.int64([0]), w=floats(2, 3, 1, 1))
    with pytest.raises(OptionError, match="first axis of 'x' holds its channels"):
        irc.compile(path, layout={"x": "nhwc"})
