import pytest

from irc.ir import SequenceType, parse
from irc.testing import assert_same_values, check_unchanged, run_pass

COLLECTING = """
graph(%x: float32[{size}], %limit: int64[]) {{
  %start = constant int64[] -1
  %one = constant int64[] 1
  %empty = sequence_empty(dtype=float32)
  %count, %all, %last = while(%start, %empty, %x) (%i: int64[], %s: sequence<float32[{size}]>, %v: float32[{size}]) {{
    %more = less({counter}, %limit)
    yield %more
  }} (%i: int64[], %s: sequence<float32[{size}]>, %v: float32[{size}]) {{
    %next = add(%i, %one)
    %longer = sequence_insert(%s, %v)
    %twice = add(%v, %v)
    yield %next, %longer, %twice
  }}
  %y = sequence_concat(%all, axis={axis}, stack=true)
  return %y, %last
}}"""


@pytest.mark.parametrize("axis", [0, 1])
def test_collected_results_become_a_tensor(axis):
    module = parse(COLLECTING.format(size=3, counter="%i", axis=axis))
    result = run_pass("legalize, prune", module)
    assert not any(isinstance(value.type, SequenceType) for node in result.walk() for value in node.results)
    assert_same_values(module, result)


def test_elements_of_dynamic_shape_stay_in_a_sequence():
    check_unchanged("legalize", COLLECTING.format(size="n", counter="%i", axis=0))


def test_sequence_that_the_loop_reads_stays():
    text = COLLECTING.format(size=3, counter="%length", axis=0)
    check_unchanged("legalize", text.replace("%more =", "%length = sequence_length(%s)  %more ="))
