"""Short spellings for the IR text of pass tests."""

import re

import numpy as np
import pytest

_LITERAL = re.compile(r"\b([fibhdsuc])'(.*?)'|\bw'(.*?)'")
_DTYPES = {"f": "float32", "h": "float16", "d": "float64", "i": "int64", "b": "bool"}
_DTYPES |= {"s": "int8", "u": "uint8", "c": "int32"}


def graph(inputs, body, outputs="%y"):
    """A whole graph. In `body` a constant may stand where it is read.

    `f'2'` is a float32 scalar, `i'[1, 2]'` an int64 vector, and `h`, `d` and `b` give float16, float64 and bool.
    `s`, `u` and `c` give int8, uint8 and int32, for quantised values.
    `w'3, 4'` is a float32 tensor of that shape which counts up in quarters.
    """
    constants = []

    def define(match):
        if match[3] is None:
            array = np.array(eval(match[2], {"inf": np.inf, "true": True, "false": False}), _DTYPES[match[1]])
        else:
            shape = [int(size) for size in match[3].split(",")]
            array = (np.arange(np.prod(shape), dtype=np.float32) % 7 / 4 - 0.5).reshape(shape)
        elements = ", ".join(str(element).lower() for element in array.ravel().tolist())
        constants.append(f"%const{len(constants)} = constant {array.dtype}{list(array.shape)} [{elements}]")
        return f"%const{len(constants) - 1}"

    body = _LITERAL.sub(define, body)
    return "\n".join([f"graph({inputs}) {{", *constants, body, f"return {outputs}", "}"])


def rewrites(**cases):
    """Parametrises `before` and `after` from (inputs, body, expected body). A bare `%x` expects that value."""
    pairs = [
        (graph(inputs, before), graph(inputs, "", f'{after} as "y"') if "=" not in after else graph(inputs, after))
        for inputs, before, after in cases.values()
    ]
    return pytest.mark.parametrize(("before", "after"), pairs, ids=list(cases))


def near_misses(**cases):
    """Parametrises `text` from (inputs, body) or (inputs, body, outputs)."""
    return pytest.mark.parametrize("text", [graph(*case) for case in cases.values()], ids=list(cases))
