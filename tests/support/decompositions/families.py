"""Checks the decomposition of one op against the op's kernel."""

from irc.ir import Builder, Module, TensorType
from irc.testing import assert_same_values, run_pass
from irc.transforms.passes.legalize import Legalize
from tests.support.kernels import single_op


def check_decomposes(op, *operands, constants=(), tolerance=1e-5):
    """The op must vanish and the values stay, both with static shapes and with every size symbolic.

    Returns the names of the ops in the static result.
    """
    static, feeds = single_op(op, *operands, constants=constants)
    dynamic = Module()
    inputs = [dynamic.add_input(name, TensorType(x.dtype, [None] * x.rank)) for name, x in static.inputs.items()]
    for name, result in zip(static.output_names, Builder(dynamic).inline(static.body, inputs), strict=True):
        dynamic.add_output(name, result)
    for module in (dynamic, static):
        result = run_pass(Legalize(only=op.name), module)
        names = [node.op.name for node in result.walk()]
        assert op.name not in names
        assert_same_values(module, result, inputs=feeds, rtol=tolerance, atol=tolerance)
    return names
