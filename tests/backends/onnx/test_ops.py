import pytest

from irc.backends.onnx.graph import EMITTERS
from tests.support.cases.op_cases import CASES
from tests.support.conformance import check_case, check_compression, never_written, parameters, refused_names
from tests.support.runtimes.onnx import load

REFUSED = refused_names("onnx/refused.txt")
REFUSED_IN_OPSET = {opset: refused_names(f"onnx/refused_in_opset_{opset}.txt") for opset in (13, 23)}


@pytest.mark.parametrize("case", list(parameters(every=6)))
def test_case_runs_on_onnx_runtime(case, tmp_path):
    check_case(case, "onnx", load, tmp_path / "m.onnx", REFUSED)


@pytest.mark.slow
@pytest.mark.parametrize("opset", REFUSED_IN_OPSET)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_runs_in_other_opsets(case, opset, tmp_path):
    if opset >= 22 and case.name.startswith(("random", "roi_")):
        pytest.skip("ONNX Runtime has no kernel for this version of the op")
    check_case(case, "onnx", load, tmp_path / "m.onnx", REFUSED_IN_OPSET[opset], opset=opset)


def test_every_legal_op_is_run():
    # test_model runs these two, which no case spells.
    assert never_written(EMITTERS, "onnx", REFUSED, opset=26) == ["dft", "opaque"]


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_stay_small(compress, tmp_path):
    check_compression("onnx", load, tmp_path, compress)
