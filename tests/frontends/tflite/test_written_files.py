"""What the `tflite` target writes reads back, and computes the same."""

import pytest

import irc
from irc.runtime import run
from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.conformance import check_case, check_compression, parameters, refused_names

REFUSED = refused_names("tflite/refused.txt")
QUICK_AND_SLOW = [item for item in parameters(every=4) if item.id not in REFUSED]


def read_back(report):
    module = irc.load(report.out)
    assert module.input_names == [port.name for port in report.inputs]
    assert module.output_names == [port.name for port in report.outputs]
    return lambda feeds: list(run(module, feeds).values())


@pytest.mark.parametrize("case", [*QUICK_AND_SLOW, *(pytest.param(case, id=case.name) for case in EDGE_CASES)])
def test_a_case_reads_back(case, tmp_path):
    check_case(case, "tflite", read_back, tmp_path / "m.tflite", ())


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_read_back(compress, tmp_path):
    check_compression("tflite", read_back, tmp_path, compress)
