"""Each decomposition of an activation gives the values of its textbook formula."""

import math

import numpy as np
import pytest

from irc.runtime import run
from irc.testing import check_pass, check_unchanged, run_pass
from tests.support.passes import graph

X = "%x: float32[n]"
POINTS = np.array([-100, -6.5, -3, -1, -1e-3, 0, 1e-3, 0.5, 3, 6.5, 100])
FORMULAS = {
    "relu(%x)": lambda x: max(x, 0),
    "clip(%x, low=-1, high=2)": lambda x: min(max(x, -1), 2),
    "clip(%x, low=-inf, high=2)": lambda x: min(x, 2),
    "leaky_relu(%x, alpha=1.5)": lambda x: x if x > 0 else 1.5 * x,
    "prelu(%x, f'-0.25')": lambda x: x if x > 0 else -0.25 * x,
    "elu(%x, alpha=0.5)": lambda x: x if x > 0 else 0.5 * math.expm1(x),
    "hard_sigmoid(%x, alpha=0.2, beta=0.4)": lambda x: min(max(0.2 * x + 0.4, 0), 1),
    "silu(%x)": lambda x: x / (1 + math.exp(-x)),
    "hard_swish(%x)": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "softplus(%x)": lambda x: math.log1p(math.exp(x)),
    "gelu(%x)": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu(%x, approximate=true)": lambda x: x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}


@pytest.mark.parametrize("call", FORMULAS)
def test_values(call):
    name = call.partition("(")[0]
    module = run_pass(f"legalize(only={name})", graph(X, f"%y = {call}"))
    assert name not in [node.op.name for node in module.walk()]
    y = run(module, {"x": POINTS.astype(np.float32)})["y"]
    np.testing.assert_allclose(y, list(map(FORMULAS[call], POINTS)), rtol=1e-6, atol=1e-6)


def test_fused_activation_comes_apart():
    image = "%x: float32[1, n, 3, 2]"
    check_pass(
        "legalize(only=conv)",
        graph(image, """%y = conv(%x, w'1, 1, 2, 2', strides=[1, 1], activation="relu6")"""),
        graph(image, "%a = conv(%x, w'1, 1, 2, 2', strides=[1, 1])  %y = clip(%a, low=0, high=6)"),
    )


def test_plain_ops_stay():
    check_unchanged("legalize(only=gelu)", graph(X, "%y = silu(%x)"))
