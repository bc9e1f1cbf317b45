import contextlib

import pytest

from irc.backends.onnx.graph import EMITTERS
from irc.ir import UnsupportedError
from tests.backends.conformance import check_case, check_compression, never_written, parameters
from tests.backends.onnx.runtime import load
from tests.backends.op_cases import CASES

REFUSED = "|".join(
    [
        r"(erf|gelu|asin|acos|atan|atan2)--float64|conv-.*float64",
        r"where-.*uint64",
        r".*complex|rfft",
        r"soft_non_max_suppression",
    ]
)


@pytest.mark.parametrize("case", list(parameters(every=6)))
def test_case_runs_on_onnx_runtime(case, tmp_path):
    check_case(case, "onnx", load, tmp_path / "m.onnx", REFUSED)


@pytest.mark.slow
@pytest.mark.parametrize("opset", [13, 23])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_is_right_or_refused_in_other_opsets(case, opset, tmp_path):
    if opset >= 22 and case.name.startswith(("random", "roi_")):
        pytest.skip("ONNX Runtime has no kernel for this version of the op")
    with contextlib.suppress(UnsupportedError):
        check_case(case, "onnx", load, tmp_path / "m.onnx", REFUSED, opset=opset)


def test_every_legal_op_is_run():
    # test_model runs these two, which no case spells.
    assert never_written(EMITTERS, "onnx", REFUSED, opset=26) == ["dft", "opaque"]


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_stay_small(compress, tmp_path):
    check_compression("onnx", load, tmp_path, compress)
