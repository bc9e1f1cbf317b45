import pytest

from irc.backends.program.verifier import verify_program
from irc.ir import VerificationError
from tests.support.programs import program

Y = "y = temp(float32[2, 3])\n"
BROKEN = {
    "x = map(op.neg(x))": "writes the input",
    "y = temp(float32[m])": "m is not defined",
    Y + "y = map(x[1, [2, 3], [3, 1]])": "reaches outside x",
    Y + "y = map(x[0, [2, 3], [-3, 1]])": "reaches outside x",
    Y + "y = map(x[0, [3, 2], [1, 3]])": "lacks the shape",
    Y + "y = map(op.is_nan(x))": "expected bool, got float32",
    Y + "y = map(x[x : 2 : 3])": "indices are integers",
    Y + "y = call.softmax(x[0, [2, 2], [3, 2]])": "laid out as rows",
    Y + "y = call.softmax(v)": "of rank 2",
    Y + "y = call.softmax(x, x)": "takes 1 inputs",
    Y + "y = call.softmax(x, axis=1)": "no parameter axis",
    "k = let(flag)": "expected int64",
    'assert size(n), "empty"': "expected bool",
    "if flag:\n    k = let(size(1))\ny = temp(float32[k])": "k is not defined",
    "while True:\n    if not flag: break\n    k = let(size(1))\ny = temp(float32[k])": "k is not defined",
    "y = temp(float32[n], slot=0)\nz = temp(float32[n], slot=0)\nz = map(y)": "takes the slot of y",
}


@pytest.mark.parametrize(("body", "rule"), BROKEN.items())
def test_a_broken_rule_is_named(body, rule):
    with pytest.raises(VerificationError, match=rule):
        verify_program(program(f"\n{body}\nreturn x"))
