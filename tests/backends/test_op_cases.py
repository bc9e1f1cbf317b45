from irc.ir import ops, registered_ops
from tests.backends.op_cases import CASES


def test_every_op_has_a_case():
    built_in = {op for op in registered_ops().values() if op.__module__.startswith("irc.ir.")}
    covered = {type(node.op) for case in CASES for node in case.module().walk()}
    assert sorted(op.name for op in built_in - covered) == [ops.Opaque.name]  # it has no values to compare
