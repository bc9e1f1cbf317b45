"""The same cases with other compilers, instruction sets and processors."""

import pytest

from tests.support.c.batches import ON_X86, OTHERS, WIDEST, Batch
from tests.support.c.format_cases import narrow_cases
from tests.support.c.layer_cases import LAYERS
from tests.support.cases.op_cases import CASES
from tests.support.conformance import refused_names

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ON_X86, reason="cross-compiles from x86-64")]

CHOSEN = {
    "generic": "generic",
    "clang": WIDEST,
    "haswell": "avx2",
    "nehalem": "generic",
    "aarch64": "neon",
    "zig": "avx2",
}


@pytest.mark.parametrize("name", CHOSEN)
def test_layers(name):
    cases = [*LAYERS, *(case for case in narrow_cases() if case.name.endswith(("dense-34", "lstm", "winograd-13")))]
    batch = Batch({case.name: case.module for case in cases}, OTHERS[name], level=2)
    for case in cases:
        try:
            case.check(batch.run(case.name, case.feeds, threads=2))
        except AssertionError as error:
            error.add_note(case.name)
            raise
    assert batch.report.endswith(f"on {CHOSEN[name]} kernels\n")


@pytest.mark.parametrize("name", ["clang", "aarch64"])
def test_a_sample_of_ops(name):
    refused = refused_names("c/refused.txt")
    cases = [case for case in CASES[::5] if case.name not in refused]
    batch = Batch({case: case.module() for case in cases}, OTHERS[name])
    for case in cases:
        try:
            case.check(batch.run(case, case.feeds()), case.feeds())
        except AssertionError as error:
            error.add_note(case.name)
            raise
