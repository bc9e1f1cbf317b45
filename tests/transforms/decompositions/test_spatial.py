import pytest

from irc.testing import check_pass, check_unchanged
from tests.support.decompositions.cases import cases_of, decomposed

MOVES = ("depth_to_space", "space_to_depth", "space_to_batch", "batch_to_space")


@pytest.mark.parametrize("case", cases_of("conv", every=3))
def test_convolution_ends_plain(case):
    assert {(node.result.rank, node.op.groups, node.op.is_padded) for node in decomposed(case)} == {(4, 1, False)}


@pytest.mark.parametrize("case", cases_of("conv_transpose", "max_pool", "avg_pool", *MOVES, every=3))
def test_op_vanishes(case):
    assert not decomposed(case)


def test_padding_becomes_an_op():
    check_pass(
        "legalize(only=conv)",
        before="""graph(%x: float32[1, 4, 4, 2], %w: float32[2, 2, 2, 3]) {
          %y = conv(%x, %w, strides=[1, 1], pads=[[1, 0], [0, 2]])  return %y }""",
        after="""graph(%x: float32[1, 4, 4, 2], %w: float32[2, 2, 2, 3]) {
          %p = constant int64[4, 2] [0, 0, 1, 0, 0, 2, 0, 0]
          %wide = pad(%x, %p)  %y = conv(%wide, %w, strides=[1, 1])  return %y }""",
    )


def test_plain_convolution_stays():
    text = "graph(%x: float32[1, 4, 4, 2], %w: float32[2, 2, 2, 3]) { %y = conv(%x, %w, strides=[2, 1])  return %y }"
    check_unchanged("legalize(only=conv)", text)
