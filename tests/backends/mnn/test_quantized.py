import pytest

import irc
from irc.runtime import run
from tests.support.cases.quantized_cases import CASES, LAYERS, assert_within_a_step, build
from tests.support.runtimes.mnn import load, operators


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_kernels(name, dtype, tmp_path):
    module, feeds = build(name, dtype)
    report = irc.compile(module, "mnn", tmp_path / "model.mnn")
    assert_within_a_step(load(report)(feeds)[0], run(module, feeds)["y"])
    if name in LAYERS:
        written = set(operators(report.out))
        assert written & {"ConvInt8", "DepthwiseConvInt8"}
        assert not written & {"Convolution", "ConvolutionDepthwise", "MatMul"}


def test_values_stay_int8_between_layers(tmp_path):
    report = irc.compile(build("depthwise", "uint8")[0], "mnn", tmp_path / "model.mnn")
    assert "FloatToInt8 ConvInt8 DepthwiseConvInt8 Int8ToFloat" in " ".join(operators(report.out))
