import pytest

from irc.ir import ops
from irc.testing import check_unchanged
from irc.transforms import Rule
from irc.transforms.decompositions.indexing import scatters_rows, slice_by_gather
from tests.support.cases.case_builder import fed, op
from tests.support.decompositions.cases import cases_of, decomposed


@pytest.mark.parametrize("case", cases_of("gather_elements", "gather_nd", "scatter_elements", "slice"))
def test_op_vanishes(case):
    assert not decomposed(case, Rule((ops.Slice,), slice_by_gather))


@pytest.mark.parametrize("case", cases_of("gather"))
def test_gather_loses_its_batch_axes(case):
    assert {node.op.batch_dims for node in decomposed(case)} == {0}


@pytest.mark.parametrize("case", cases_of("scatter_nd"))
def test_scatter_ends_on_rows(case):
    assert [(scatters_rows(node), node.op.reduction) for node in decomposed(case)] == [(True, "none")]


@pytest.mark.parametrize("case", cases_of("top_k"))
def test_top_k_ends_as_the_largest_of_the_last_axis(case):
    assert [node.op for node in decomposed(case)] == [ops.TopK(1)]


def test_range_counts_in_integers():
    assert [node.result.dtype for node in decomposed(op("range", fed(1), fed(-0.5), fed(-0.4)))] == ["int32"]


def test_plain_gather_stays():
    check_unchanged("legalize", "graph(%x: float32[4, n], %i: int32[3]) { %y = gather(%x, %i)  return %y }")
