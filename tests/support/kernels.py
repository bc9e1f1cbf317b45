"""Applies one op through the interpreter, which also holds each result against the inferred type."""

import numpy as np

from irc.ir import Builder, DType, Module, TensorType, parse, verify
from irc.runtime import run


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def single_op(op, *operands, constants=()):
    """A module of one op and its feeds. Operands are inputs, but for those at the positions in `constants`."""
    module, feeds, values = Module(), {}, []
    b = Builder(module)
    for position, operand in enumerate(map(np.asarray, operands)):
        if position in constants:
            values.append(b.const(operand))
        else:
            feeds[f"x{position}"] = operand
            values.append(module.add_input(f"x{position}", TensorType(DType.of(operand.dtype), operand.shape)))
    for position, result in enumerate(b.emit_all(op, *values)):
        module.add_output(f"y{position}", result)
    verify(module)
    return module, feeds


def compute(op, *operands):
    """The op's result, or results, after a trip through the text form."""
    module, feeds = single_op(op, *operands)
    results = list(run(parse(str(module)), feeds).values())
    return results[0] if len(results) == 1 else results


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=tolerance, atol=tolerance, strict=True)
