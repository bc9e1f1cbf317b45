import pytest

from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.conformance import check_case, parameters
from tests.support.runtimes.numpy import load


@pytest.mark.parametrize("case", list(parameters(every=10)))
@pytest.mark.parametrize("level", [2, pytest.param(0, marks=pytest.mark.slow)])
def test_case_runs_in_a_package(case, level, tmp_path):
    check_case(case, "numpy", load, tmp_path / "model", refused=(), level=level)


@pytest.mark.parametrize("case", EDGE_CASES, ids=lambda case: case.name)
def test_edge(case, tmp_path):
    check_case(case, "numpy", load, tmp_path / "model", refused=(), level=2)
