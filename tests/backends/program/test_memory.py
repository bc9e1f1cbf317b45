import re

import pytest

from irc.backends.program.memory import plan_memory
from tests.support.programs import check

PLANS = {
    "a chain of kernels takes turns in two slots": """
        a = temp(float32[2, 3], slot=0)
        a = call.softmax(x)
        b = temp(float32[2, 3], slot=1)
        b = call.softmax(a)
        c = temp(float32[2, 3], slot=0)
        c = call.softmax(b)
        return c
        """,
    "a map overwrites what dies in it, but no input": """
        a = temp(float32[2, 3], slot=0)
        a = map(op.neg(x))
        b = temp(float32[2, 3], slot=0, over=a)
        b = map(op.exp(a))
        return b
        """,
    "a map that moves elements does not": """
        a = temp(float32[2, 3], slot=0)
        a = map(op.neg(x))
        b = temp(float32[2, 3], slot=1)
        b = map(op.add(a, a[2, [2, 3], [3, -1]]))
        return b
        """,
    "static and dynamic sizes stay apart": """
        a = temp(float32[2, 3], slot=0)
        a = call.softmax(x)
        b = temp(float32[n], slot=1)
        b = map(v)
        return b
        """,
    "a view keeps its base": """
        flipped = result(float32[2, 3])
        a = temp(float32[2, 3], slot=0)
        a = call.softmax(x)
        flipped = call.flip(a)
        b = temp(float32[2, 3], slot=1)
        b = call.softmax(x)
        return flipped, b
        """,
    "what a loop reads from outside lasts to its end": """
        a = temp(float32[2, 3], slot=0)
        a = call.softmax(x)
        state = temp(float32[2, 3], slot=1)
        state = map(x)
        while True:
            if not flag: break
            b = temp(float32[2, 3], slot=2)
            b = map(op.add(a, state))
            c = temp(float32[2, 3], slot=3)
            c = call.softmax(b)
            state = map(c)
        return state
        """,
}


@pytest.mark.parametrize("name", PLANS)
def test_plan(name):
    check(plan_memory, re.sub(r", (slot|over)=\w+", "", PLANS[name]), PLANS[name])
