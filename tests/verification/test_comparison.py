import numpy as np
import pytest

from irc.verification.comparison import Tolerance, compare

nan, inf = np.nan, np.inf


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        ([1.00005, 1e-5], [1, 0], None),
        ([nan, inf, -inf], [nan, inf, -inf], None),
        ([], [], None),
        ([1, 1.001], [1, 1], "1 of 2 elements differ; at [1], 1.001 instead of 1.0"),
        ([2e-9], [1e-9], "1 of 1"),
        ([-1e9, 0.51, 0.2], [-1e9, 0.5, 0.2], "at [1]"),
        ([nan], [1], "nan instead of 1.0"),
        ([1], [nan], "1.0 instead of nan"),
        ([1e30], [inf], "instead of inf"),
        ([-inf], [inf], "instead of inf"),
        ([[1]], [1], "shape [1, 1], expected [1]"),
    ],
)
def test_floats(actual, expected, problem):
    found = compare(np.float32(actual), np.float32(expected), Tolerance()).problem
    assert found is None if problem is None else problem in found


def test_integers_dtypes_scalars_and_sequences_are_held_to_account():
    loose = Tolerance(1, 1)
    assert compare(np.int64([2**60 + 1]), np.int64([2**60]), loose).problem
    assert compare(np.float64([1]), np.float32([1]), loose).problem == "dtype float64, expected float32"
    assert compare(np.float32(2), np.float32(1), Tolerance()).max_error == 1
    assert compare([np.ones(1)], [np.ones(1), np.ones(1)], loose).problem
    assert compare([np.ones(1), np.full(1, 9.0)], [np.ones(1), np.ones(1)], loose).max_error == 8


def test_a_lossy_result_is_held_to_its_spread_and_its_answers():
    def problem(actual, expected):
        return compare(np.float32(actual), np.float32(expected), Tolerance(loss=0.05)).problem or ""

    wave = np.sin(np.arange(100))
    assert not problem(wave * 1.02, wave)
    assert "relative error" in problem(np.full(100, 100), 100 + wave)
    assert "relative error" in problem([-1e9, *wave / 2], [-1e9, *wave])
    assert "answers changed" in problem([[0.49, 0.51]], [[0.51, 0.49]])
    assert not problem([[0.49, 0.51]], [[0.5, 0.5]])
    assert "nan instead of" in problem([nan, *wave], [0, *wave])
    assert not compare(np.arange(100).clip(2), np.arange(100), Tolerance(loss=0.05)).problem
    assert compare(np.arange(100).clip(9), np.arange(100), Tolerance(loss=0.05)).problem


def test_one_unsteady_element_excuses_no_others():
    expected, nudged = np.float32([1, 1, 1, 1]), [np.float32([9, 1, 1, 1])]
    assert not compare(np.float32([1, 5, 1, 1]), expected, Tolerance(), nudged).is_fault
    assert compare(np.float32([5, 2, 2, 1]), expected, Tolerance(), nudged).is_fault
