"""Each decomposition of a norm gives the values of its textbook formula."""

import numpy as np
import pytest

from irc.runtime import run
from irc.testing import run_pass
from tests.support.passes import graph

X = np.random.default_rng(0).standard_normal((2, 3, 4))
COLUMN = np.array([[1.0], [2], [3]])


def lrn(x):
    sums = np.stack([(x[..., max(i - 1, 0) : i + 3] ** 2).sum(-1) for i in range(4)], -1)
    return x / (2 + 0.5 * sums) ** 0.75


FORMULAS = {
    "batch_norm(%x, f'[1, 2, 3]', f'[3, 3, 3]', f'[1, 2, 3]', f'[1, 2, 3]', axis=1, epsilon=0.5)": lambda x: (
        (x - COLUMN) / np.sqrt(COLUMN + 0.5) * COLUMN + 3
    ),
    "layer_norm(%x, f'[[1], [2], [3]]', f'3', axes=[1, 2], epsilon=0.5)": lambda x: (
        (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.5) * COLUMN + 3
    ),
    "rms_norm(%x, axes=[0], epsilon=0.5)": lambda x: x / np.sqrt((x * x).mean(0) + 0.5),
    "softmax(%x, axis=0)": lambda x: np.exp(x) / np.exp(x).sum(0),
    "log_softmax(%x, axis=0)": lambda x: x - np.log(np.exp(x).sum(0)),
    "lrn(%x, axis=2, size=4, alpha=0.5, beta=0.75, bias=2)": lrn,
}


def decomposed(call, x):
    name = call.partition("(")[0]
    module = run_pass(f"legalize(only={name})", graph(f"%x: {x.dtype}[n, 3, 4]", f"%y = {call}"))
    assert name not in [node.op.name for node in module.walk()]
    return run(module, {"x": x})["y"]


@pytest.mark.parametrize("call", FORMULAS)
def test_values(call):
    np.testing.assert_allclose(decomposed(call, X.astype(np.float32)), FORMULAS[call](X), rtol=1e-5, atol=1e-6)


def test_softmax_of_large_logits():
    y = decomposed("softmax(%x, axis=2)", np.full((1, 3, 4), 1e4, np.float32))
    np.testing.assert_array_equal(y, 0.25)


def test_float16_squares_do_not_overflow():
    y = decomposed("rms_norm(%x, axes=[2], epsilon=0)", np.full((1, 3, 4), 1000, np.float16))
    np.testing.assert_array_equal(y, np.ones((1, 3, 4), np.float16), strict=True)
