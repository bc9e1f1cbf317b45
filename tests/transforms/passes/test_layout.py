import pytest

from irc.ir import parse
from irc.testing import assert_same_values, check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 2, 5]"
FIRST = 'layout="channels_first"'


@rewrites(
    one_pair_of_transposes_for_a_chain=(
        X,
        f"""%a = conv(%x, f'[[[1], [2]], [[3], [4]]]', strides=[1], {FIRST})
           %b = relu(%a)
           %y = max_pool(%b, window=[2], strides=[2], {FIRST})""",
        """%t = transpose(%x, perm=[0, 2, 1])
           %a = conv(%t, f'[[[1, 3], [2, 4]]]', strides=[1])
           %b = relu(%a)
           %c = max_pool(%b, window=[2], strides=[2])
           %y = transpose(%c, perm=[0, 2, 1])""",
    ),
)
def test_rewrites(before, after):
    check_pass("layout", before, after)


@near_misses(
    already_there=(X, "%y = max_pool(%x, window=[2], strides=[1])"),
)
def test_near_misses_stay(text):
    check_unchanged("layout", text)


@pytest.mark.parametrize("op", ["conv", "conv_transpose"])
def test_grouped_weights_go_there_and_back(op):
    text = graph("%x: float32[n, 4, 5, 6]", f"%y = {op}(%x, w'4, 2, 3, 2', strides=[1, 2], groups=2, {FIRST})")
    assert_same_values(parse(text), run_pass("layout", text), atol=1e-5)
    check_pass("layout, layout(to=channels_first), merge-reshapes", text, text)


def test_zero_points_of_an_integer_conv_stay_as_they_are():
    body = f"""%w = constant uint8[2, 2, 1] [1, 2, 3, 4]  %xz = constant uint8[] 1  %wz = constant uint8[2] [1, 2]
               %y = conv_integer(%x, %w, %xz, %wz, strides=[1], {FIRST})"""
    text = graph("%x: uint8[n, 2, 5]", body)
    assert_same_values(parse(text), run_pass("layout", text))
