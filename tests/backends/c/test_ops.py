"""Every op case, under AddressSanitizer and UBSan, and without a warning."""

import functools

import pytest

from irc.ir import UnsupportedError
from tests.support.c.batches import Batch
from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.cases.op_cases import CASES
from tests.support.conformance import refused_names

ALL = [*CASES, *EDGE_CASES]
REFUSED = refused_names("c/refused.txt")
BATCH_SIZE = 100


@functools.lru_cache(1)
def batch(first):
    return Batch({index: case.module() for index, case in enumerate(ALL[first : first + BATCH_SIZE], first)})


@pytest.mark.parametrize("index", range(len(ALL)), ids=lambda index: ALL[index].name)
def test_case_runs_in_c(index):
    case, programs = ALL[index], batch(index - index % BATCH_SIZE)
    if case.name in REFUSED:
        with pytest.raises(UnsupportedError):
            programs.run(index, {})
        return
    for feeds in map(case.feeds, (0, 1)):
        case.check(programs.run(index, feeds), feeds)
