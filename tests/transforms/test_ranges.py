import math

import numpy as np
import pytest

from irc.ir import DType, parse
from irc.runtime import run
from irc.transforms.ranges import Interval, Ranges
from tests.support.cases.op_cases import CASES

MOST = 2**20


def test_the_results_of_every_op_case_lie_in_their_ranges():
    for case in CASES:
        module, feeds = case.module(), case.feeds()
        held = {}
        # The inputs' own range is no bound on what a loop carries.
        for name, x in {} if "while" in case.op_names else module.inputs.items():
            if x.dtype.numpy.kind in "iuf" and not isinstance(feeds[name], list) and feeds[name].size:
                seen = Interval.around(feeds[name].ravel().tolist())
                held[x.dtype] = held.get(x.dtype, seen) | seen
        ranges = Ranges(module, MOST, held)
        with np.errstate(all="ignore"):
            outputs = run(module, feeds)
        for name, y in outputs.items():
            if not isinstance(y, list) and y.dtype.kind != "c":
                numbers = [number for number in y.ravel().tolist() if not math.isnan(number)]
                assert all(number in ranges[module.outputs[name]] for number in numbers), case.name


COUNTER = """%zero = constant int64[] 0  %limit = constant int64[] {limit}
  %y = while(%zero) (%a: int64[]) {{ %c = less(%a, %limit)  yield %c }}
    (%b: int64[]) {{ %step = constant int64[] 3  %next = add(%b, %step)  yield %next }}"""


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        ("%y = shape(%x)", 0, MOST // 8),
        ("%s = shape(%x)  %y = mul(%s, %s)", 0, (MOST // 8) ** 2),
        ("%c = constant int64[] 10  %y = mod(%i, %c)", 0, 9),
        ("%c = constant int64[] 3  %y = mul(%i, %c)", -15, 21),
        ("%c = constant int64[] 4611686018427387904  %y = mul(%i, %c)", -(2**63), 2**63 - 1),
        ("%f = equal(%x, %x)  %n = cast(%f, dtype=int64)  %y = reduce_sum(%n, axes=[0, 1])", 0, MOST // 8),
        ("%t = tanh(%x)  %c = constant float32[] 9.5  %m = mul(%t, %c)  %y = cast(%m, dtype=int64)", -9, 9),
        (COUNTER.format(limit=10), 0, 12),
        (COUNTER.format(limit=2**62), 0, 3 * MOST + 3),
    ],
)
def test_range(body, low, high):
    module = parse(f"graph(%x: float32[n, m, 8], %i: int64[]) {{ {body}  return %y }}")
    assert Ranges(module, MOST, {DType.INT64: Interval(-5, 7)})[module.outputs["y"]] == Interval(low, high)
