import textwrap

import pytest

import irc
from irc.api import build_pipeline
from irc.backends.base import find_backend
from irc.backends.c.kernels import SOURCES
from irc.backends.program.parser import parse_program
from irc.backends.program.text import program_text
from irc.backends.program.verifier import verify_program
from irc.ir import ParseError
from tests.support.cases.op_cases import CASES
from tests.support.conformance import refused_names

EVERY_STEP = """\
def program(x: float32[n, 3], at: int64[2], flag: bool[()]):
    w.y = weight(float32[3])
    y = temp(float32[2, 3], slot=0)
    y = map(op.add(x[0, [2, 3], [0, 1]][at[0, [2, 3], [1, 0]] : n : 3], w.y[0, [2, 3], [0, 1]]))
    assert op.less(size(0), count([n, 3])), "x is empty"
    k = let(int64(0))
    while True:
        if not op.less(size(k), size(floordiv(n + 1, 2))): break
        if flag:
            y = map(op.leaky_relu(y, alpha=0.5))
        else:
            pass
        k = let(size(k + 1))
    total = temp(float32[2], slot=1)
    total = reduce("max", [3], y)
    return total, y[1, [2], [3]]
"""


def test_every_kind_of_step_reads_back():
    program = parse_program(EVERY_STEP)
    verify_program(program)
    assert program_text(program) == EVERY_STEP


def without_comments(text):
    return [line for line in text.splitlines() if not line.lstrip().startswith("#")]


def test_what_selection_makes_reads_back():
    backend, refused = find_backend("c"), refused_names("c/refused.txt")
    for case in CASES[::3]:
        if case.name not in refused:
            text = program_text(backend.entry(irc.optimize(case.module(), passes=build_pipeline(backend, 2))).program)
            program = parse_program(text, SOURCES)
            verify_program(program)
            assert without_comments(program_text(program)) == without_comments(text), case.name


@pytest.mark.parametrize("line", ["y = map(z)", "print(x)", "y = temp(3)", "x = map(op.sqrt(x, x))", "y = ("])
def test_what_is_no_program_is_refused(line):
    with pytest.raises(ParseError, match="not a program"):
        parse_program(f"def program(x: float32[2]):\n{textwrap.indent(line, '    ')}\n    return x")
