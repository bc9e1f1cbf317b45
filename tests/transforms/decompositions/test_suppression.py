import pytest

from irc.ir import ops
from irc.transforms import Rule
from irc.transforms.decompositions.suppression import suppress_separately
from tests.support.decompositions.cases import cases_of, decomposed


@pytest.mark.parametrize("case", cases_of("non_max_suppression", "soft_non_max_suppression"))
def test_op_vanishes(case):
    assert not decomposed(case)


@pytest.mark.parametrize("case", cases_of("non_max_suppression", every=4))
def test_suppressing_separately_keeps_the_rows(case):
    assert not decomposed(case, Rule((ops.NonMaxSuppression,), suppress_separately))
