import pytest

from tests.support.decompositions.cases import cases_of, decomposed


@pytest.mark.parametrize("case", cases_of("roi_align", "roi_pool"))
def test_op_vanishes(case):
    assert not decomposed(case)
