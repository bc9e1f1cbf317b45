import functools

import numpy as np
import pytest

import irc
from irc.backends.tflite.model import EMITTERS
from tests.support.cases.case_builder import fed, ints, op
from tests.support.cases.op_cases import CASES
from tests.support.conformance import check_case, never_written, parameters, refused_names
from tests.support.runtimes.tflite import load
from tests.support.tflite.models import with_static_inputs

REFUSED = refused_names("tflite/refused.txt")
RUNNABLE = [case for case in CASES if case.name not in REFUSED]


@pytest.mark.parametrize("case", list(parameters(every=3)))
def test_case_runs_on_litert(case, tmp_path):
    check_case(case, "tflite", load, tmp_path / "m.tflite", REFUSED)


@pytest.mark.slow
@pytest.mark.parametrize("case", RUNNABLE, ids=lambda case: case.name)
def test_case_runs_without_the_delegate(case, tmp_path):
    check_case(case, "tflite", functools.partial(load, delegate=False), tmp_path / "m.tflite", REFUSED)


@pytest.mark.slow
@pytest.mark.parametrize("case", RUNNABLE, ids=lambda case: case.name)
def test_case_runs_static_and_optimised(case, tmp_path):
    feeds = case.feeds()
    case.check(load(irc.compile(with_static_inputs(case.module(), feeds), "tflite", tmp_path / "m"))(feeds), feeds)


def test_every_legal_op_is_run():
    assert never_written(EMITTERS, "tflite", REFUSED) == []


LARGE = [[2**63 - 1], [-(2**63) + 9], [2**53 + 1], [-(2**31) - 1], [12]]
HIGH_RANK = ("float32[2, 1, 2, 1, 2, 1, 3]", "float32[3, 1, 2, 1, 2, 1]")
EDGES = [
    *(op(name, fed(LARGE, "int64"), fed([3, -7, 2**40 + 1, 2], "int64")) for name in ("floor_div", "trunc_div", "rem")),
    *(op(name, *HIGH_RANK) for name in ("add", "max", "less", "div")),
    *(op(name, "float32[n, 1, 2, 1, 3]", "float32[2, 1, 4, 1]") for name in ("sub", "min", "equal", "atan2", "mod")),
    op("slice axes=[5], steps=[-2]", "float32[2, 1, 2, 1, 2, 5]", ints(-1), ints(0)),
    op("erf", fed(np.linspace(-5, 5, 41))),
    *(op("transpose perm=[1, 0]", f"{dtype}[n, 3]") for dtype in ("int8", "int16", "uint16", "uint32")),
    *(op("concat axis=0", f"{dtype}[n]", f"{dtype}[2]") for dtype in ("int8", "int16")),
    *(op("gather", f"{dtype}[4]", "int32[n]") for dtype in ("int8", "int16")),
    *(op("slice axes=[0], steps=[2]", f"{dtype}[5]", ints(1), ints(9)) for dtype in ("int8", "int16")),
    *(op('pad mode="reflect"', f"{dtype}[4]", ints([1, 2])) for dtype in ("int32", "int64")),
    op("top_k axis=0", "int64[6]", np.int64(2), results=2),
]


@pytest.mark.parametrize("case", EDGES, ids=lambda case: case.name)
@pytest.mark.parametrize("delegate", [True, False])
def test_edge_of_a_kernel(case, delegate, tmp_path):
    check_case(case, "tflite", functools.partial(load, delegate=delegate), tmp_path / "m.tflite", ())
