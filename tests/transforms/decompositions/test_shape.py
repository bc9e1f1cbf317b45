import pytest

from irc.ir import ops
from irc.testing import assert_same_values, check_unchanged, run_pass
from tests.support.cases.case_builder import fed, ints, op


def decomposed(case):
    after = run_pass(f"legalize(only={case.name.partition('-')[0]})", case.text)
    assert_same_values(case.module(), after, inputs=case.inputs)
    return [node.op for node in after.walk()]


@pytest.mark.parametrize(
    ("case", "gone"),
    [
        (op("identity", "float32[n]"), ops.Identity),
        (op("squeeze axes=[1]", "float32[n, 1, m]"), ops.Squeeze),
        (op("unsqueeze axes=[0, 2]", "float32[n, m]"), ops.Unsqueeze),
        (op("split axis=1", "float32[n, 4]", ints(1, 0, 3), results=3), ops.Split),
        (op("split axis=1", "float32[n, 4]", fed([3, 1], "int32"), results=2), ops.Split),
    ],
)
def test_rearrangement_goes(case, gone):
    assert not any(isinstance(left, gone) for left in decomposed(case))


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
@pytest.mark.parametrize(
    "pads", [ints([9, 2], [0, 0], [3, 1]), ints([-1, 2], [2, -1], [0, 0]), fed([[1, -2]] * 2 + [[2, 2]], "int32")]
)
def test_padding_becomes_gathers_even_past_the_size_of_an_axis(mode, pads):
    assert ops.Pad(mode) not in decomposed(op(f'pad mode="{mode}"', "float32[n, 3, 1]", pads))


def test_constant_padding_only_loses_its_crops():
    assert ops.Slice((0,), (1,)) in decomposed(op("pad", "float32[n]", ints([-1, 2])))
    check_unchanged("legalize(only=pad)", op("pad", "float32[n]", ints([1, 2])).text)


@pytest.mark.parametrize("pads", [ints([-4, 2]), ints([3, -5]), fed([[-4, 2]], "int64")])
def test_crop_may_exceed_its_axis(pads):
    assert ops.Slice((0,), (1,)) in decomposed(op("pad", "float32[3]", pads))
