"""Applies decompositions to the backends' table of cases."""

import pytest

from irc.testing import assert_same_values, run_pass
from irc.transforms.passes.legalize import Legalize
from tests.support.cases.op_cases import CASES


def cases_of(*names, every=1):
    """The cases of these ops. One in `every` is not marked slow."""
    chosen = [case for case in CASES if case.name.partition("-")[0] in names]
    return [
        pytest.param(case, id=case.name, marks=pytest.mark.slow if index % every else ())
        for index, case in enumerate(chosen)
    ]


def decomposed(case, *extra_rules):
    """The ops of the case's own kind that remain once it is decomposed as far as it goes. The values must stay."""
    module = case.module()
    name = case.name.partition("-")[0]
    result = run_pass(Legalize(only=name, extra_rules=extra_rules), module)
    tolerance = 1e-2 if "float16" in case.name else 2e-5
    assert_same_values(module, result, inputs=case.inputs, rtol=tolerance, atol=tolerance)
    return [node for node in result.walk() if node.op.name == name]
