import pytest

from irc.testing import check_unchanged
from tests.support.cases.case_builder import op
from tests.support.decompositions.cases import cases_of, decomposed

EMPTY = [op(f"reduce_{name} axes=[1], keepdims=true", "int32[n, 0]") for name in ("sum", "prod", "max", "min")]


@pytest.mark.parametrize("case", [*cases_of("reduce_mean", "cumprod"), *EMPTY])
def test_op_vanishes(case):
    assert not decomposed(case)


@pytest.mark.parametrize("case", cases_of("argmax", "argmin"))
def test_extreme_ends_as_the_first_without_its_axis(case):
    assert [(node.op.last, node.op.keepdims) for node in decomposed(case)] == [(False, False)]


def test_running_total_of_a_dynamic_axis_ends_inclusive_and_forward():
    (node,) = decomposed(op("cumsum axis=0, exclusive=true, reverse=true", "float32[n, 2]"))
    assert (node.op.exclusive, node.op.reverse) == (False, False)


def test_plain_sum_stays():
    check_unchanged("legalize", "graph(%x: float32[4, n]) { %y = reduce_sum(%x, axes=[1])  return %y }")
