import inspect
import textwrap

from irc.backends.program.parser import parse_program
from irc.backends.program.steps import KernelSpec, Operand, Signature
from irc.backends.program.text import program_text
from irc.backends.program.verifier import verify_program
from irc.ir import DType

MATRIX = Operand("x", DType.FLOAT32, 2)
KERNELS = [
    KernelSpec("softmax", Signature((MATRIX,), (Operand("y", DType.FLOAT32, 2),), {"is_log": bool})),
    KernelSpec("flip", returns_views=True),
]


def program(body):
    lines = textwrap.indent(inspect.cleandoc(body), "    ")
    return parse_program(f"def program(x: float32[2, 3], v: float32[n], flag: bool[()]):\n{lines}", KERNELS)


def check(stage, before, after=None):
    """The stage turns one valid program into the other, or leaves it alone."""
    changed = program(before)
    verify_program(changed)
    stage(changed)
    verify_program(changed)
    assert program_text(changed) == program_text(program(after or before))
