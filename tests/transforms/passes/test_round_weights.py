import pytest

import irc
from irc.ir import OptionError, parse
from irc.testing import check_pass, check_unchanged


def scaled(values, dtype="float32"):
    return f"graph(%x: {dtype}[5]) {{ %w = constant {dtype}[5] [{values}] %y = add(%x, %w) return %y }}"


def test_elements_move_to_the_middles_of_equal_parts():
    before, after = scaled("-4, -2.1, 0, 1.9, 4"), scaled("-3, -3, 1, 1, 3")
    check_pass("round-weights(steps=4, min_elements=5)", before, after, atol=1.001)


def test_the_widest_range_does_not_overflow():
    before, after = scaled("-3e38, -1, 1e30, 2e38, 3e38"), scaled("-2e38, 0, 0, 2e38, 2e38")
    check_pass("round-weights(steps=3, min_elements=5)", before, after, atol=1.1e38)


def test_small_constants_stay():
    check_unchanged("round-weights(steps=2)", scaled("1, 2, 3, 4, 5"))


@pytest.mark.parametrize(
    "text", [scaled("2, 2, 2, 2, 2"), scaled("0, 1, 2, 3, -inf"), scaled("1, 2, 3, 4, 5", "int32")]
)
def test_what_has_no_finite_range_of_floats_stays(text):
    check_unchanged("round-weights(steps=2, min_elements=1)", text)


def test_steps_must_be_positive():
    with pytest.raises(OptionError, match="steps"):
        irc.optimize(parse(scaled("1, 2, 3, 4, 5")), passes="round-weights(steps=0)")
