"""What a backend's test case is, and shorthands that write its IR text."""

import base64
import re
import zlib

import attrs
import numpy as np

from irc import ir
from irc.runtime import run
from irc.testing import sample_inputs


@attrs.frozen(eq=False)
class Case:
    """A small module. `inputs` holds those that random ones cannot stand in for."""

    name: str
    text: str
    inputs: dict = attrs.Factory(dict)
    is_random: bool = False

    @property
    def op_names(self):
        return frozenset(re.findall(r"= (\w+)", self.text))

    def module(self):
        return ir.parse(self.text)

    def feeds(self, seed=0):
        """Seeds 0 and 1 give different sizes to the dimensions that `inputs` leaves open."""
        return sample_inputs(self.module(), seed, self.inputs)

    def check(self, outputs, feeds):
        """Assert that a runtime's outputs, in order, are those of the interpreter."""
        for got, want in zip(outputs, run(self.module(), feeds).values(), strict=True):
            for a, b in zip(got, want, strict=True) if isinstance(want, list) else [(got, want)]:
                self._compare(np.asarray(a), b)

    def _compare(self, got, want):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if self.is_random:
            np.testing.assert_allclose([got.mean(), got.std()], [want.mean(), want.std()], atol=0.1)
        elif want.dtype.kind in "fc":
            tolerance = 1e-2 if want.dtype == np.float16 else 2e-5
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want)


@attrs.frozen(eq=False)
class Fed:
    """An input with chosen values."""

    array: np.ndarray
    type: str


def fed(values, dtype="float32", shape=None):
    """`shape` declares dynamic sizes, as in "n, 3"."""
    array = np.asarray(values, dtype)
    return Fed(array, f"{dtype}[{shape or ', '.join(map(str, array.shape))}]")


def ints(*values):
    """A constant int64 vector."""
    return np.array(values, np.int64)


def weights(*shape, dtype="float32"):
    """A random constant."""
    rng = np.random.default_rng(zlib.crc32(repr(shape).encode()))
    drawn = rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "f" else rng.integers(0, 50, shape)
    return drawn.astype(dtype)


def op(call, *operands, results=1, is_random=False):
    """One op, spelled `name` or `name attribute=value, ...`.

    An operand is a type, for a random input; a `fed` input; or a NumPy array or scalar, for a constant.
    """
    name, _, attributes = call.partition(" ")
    arguments, lines, inputs, labels = [], [], {}, []
    for index, operand in enumerate(operands):
        if isinstance(operand, np.ndarray | np.generic):
            data = base64.b64encode(operand.tobytes()).decode()
            lines.append(f'%x{index} = constant {operand.dtype}{list(operand.shape)} "{data}"')
            labels.append(f"={operand.tolist()}" if operand.size < 5 and operand.dtype.kind != "f" else "=")
            continue
        if isinstance(operand, Fed):
            inputs[f"x{index}"] = operand.array
        labels.append(operand.type if isinstance(operand, Fed) else operand)
        arguments.append(f"%x{index}: {labels[-1]}")
    returned = ", ".join(f"%y{index}" for index in range(results))
    parts = [f"%x{index}" for index in range(len(operands))] + [attributes] * bool(attributes)
    lines += [f"{returned} = {name}({', '.join(parts)})", f"return {returned}"]
    text = "\n  ".join([f"graph({', '.join(arguments)}) {{", *lines]) + "\n}"
    title = f"{name}-{attributes}-{'-'.join(labels)}".replace(" ", "").replace('"', "")
    return Case(title, text, inputs, is_random)
