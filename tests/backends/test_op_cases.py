from irc.ir import registered_ops
from tests.support.cases.op_cases import CASES


def test_every_op_has_a_case():
    built_in = {name for name, op in registered_ops().items() if op.__module__.startswith("irc.ir.")}
    assert built_in.difference(*(case.op_names for case in CASES)) == {"opaque", "origin"}  # no values of their own
