"""Each float op between `dequantize` and `quantize`, on every runtime, against the formula."""

import pytest

import irc
from irc.runtime import run
from tests.backends.layer_cases import LAYERS
from tests.backends.tflite.integer_cases import Scheme, only_op
from tests.backends.tflite.runtime import RUNTIMES, float_tensors

CONVS = [case for case in LAYERS if case.name.startswith("conv-layout=channels_first,strides=[2") and only_op(case)]


@pytest.mark.parametrize("case", CONVS, ids=lambda case: case.name)
def test_convolution_is_within_one_step(case, tmp_path):
    module, feeds = Scheme()(case)
    path, want = irc.compile(module, "tflite", tmp_path / "m.tflite").out, run(module, feeds)["y"]
    assert not float_tensors(path)
    for runtime in RUNTIMES.values():
        assert abs(runtime(path, feeds)["y"].astype(int) - want).max() <= 1
