"""Windows that are larger than their padded input, against ONNX Runtime."""

import numpy as np
import pytest

import irc
from irc.ir import ExecutionError
from irc.runtime import run
from tests.support.onnx.models import assert_same, check, floats, onnx_runtime, parse, save

POOLS = [
    (12, "y = MaxPool<{}>(x)"),
    (12, "peaks, y = MaxPool<{}>(x)"),
    (12, "y = AveragePool<{}>(x)"),
    (12, "y = AveragePool<{}, count_include_pad=1>(x)"),
    (19, "y = AveragePool<{}, count_include_pad=1>(x)"),
    (18, "y = LpPool<{}>(x)"),
]
# Each is a little too large for an image of 2 by 7, on one axis or on both.
WINDOWS = [
    "kernel_shape=[3,2], strides=[2,2]",
    "kernel_shape=[8,8], strides=[8,8]",
    "kernel_shape=[5,3], strides=[3,2], pads=[1,1,1,0]",
    'kernel_shape=[3,3], strides=[2,2], auto_pad="VALID"',
]


def pooled(body, opset=19, shape="2,3,2,7"):
    return parse(f"g (float[{shape}] x) => (y) {{ {body} }}", opset)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("opset", "body"), POOLS)
def test_a_static_axis_that_is_a_little_short_has_one_partial_window(tmp_path, opset, body, window):
    check(tmp_path, pooled(body.format(window), opset), {"x": floats(2, 3, 2, 7)})


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_partial_window_with_dilations(tmp_path, op):
    model = pooled(f"y = {op}<kernel_shape=[2,3], strides=[3,3], dilations=[1,4]>(x)")
    check(tmp_path, model, {"x": floats(2, 3, 2, 7)})


@pytest.mark.parametrize("shape", ["2,3,2,7", "n,3,h,w"])
@pytest.mark.parametrize("window", ["strides=[1,1]", "strides=[2,2], ceil_mode=1"])
def test_windows_on_which_frameworks_agree(tmp_path, shape, window):
    check(tmp_path, pooled(f"y = MaxPool<kernel_shape=[3,3], {window}>(x)", shape=shape), {"x": floats(2, 3, 2, 7)})


@pytest.mark.parametrize(
    ("op", "native"),
    [
        ("MaxPool", False),
        ("MaxPool", True),
        ("AveragePool", False),
        ("AveragePool", True),
    ],
)
def test_a_dynamic_axis_that_is_a_little_short_fails_the_run(tmp_path, op, native):
    body = f"features = Conv(x, mix) y = {op}<{WINDOWS[0]}>(features)"
    model = parse(f"g (float[n,3,h,w] x) => (y) {{ {body} }}", mix=floats(4, 3, 1, 1))
    module = check(tmp_path, model, {"x": floats(2, 3, 3, 7)})
    package = irc.load_package(irc.compile(module, out=tmp_path / "chosen", native=native).out)
    feed = {"x": floats(2, 3, 2, 7)}
    with pytest.raises(ExecutionError, match="too small"):
        run(module, feed)
    with pytest.raises(ValueError, match="too small"):
        package.run(feed)


@pytest.mark.parametrize("counts_pads", [0, 1])
@pytest.mark.parametrize("window", [WINDOWS[2], "kernel_shape=[2,2], strides=[2,2], ceil_mode=1"])
def test_windows_that_overhang_quantised_values(tmp_path, window, counts_pads):
    body = f"y = com.microsoft.QLinearAveragePool<{window}, count_include_pad={counts_pads}>(x, s, z, s, z)"
    model = parse(f"g (uint8[1,1,2,7] x) => (uint8[1,1,1,w] y) {{ {body} }}", s=np.float32(1), z=np.uint8(0))
    model.opset_import.add(domain="com.microsoft", version=1)
    path, feed = save(tmp_path, model), {"x": np.full((1, 1, 2, 7), 180, np.uint8)}
    package = irc.load_package(irc.compile(path, "numpy", tmp_path / "package").out)
    assert_same(package.run(feed), onnx_runtime(path, feed))
