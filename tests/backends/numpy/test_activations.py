"""The blocked activations and norms, against their formulas in float64."""

import math

import numpy as np
import pytest

x = (np.random.default_rng(0).standard_normal((3, 211, 130)) * 4).astype(np.float32)
erf = np.vectorize(math.erf)


def normalised(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01)


FORMULAS = {
    "gelu(%t)": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "gelu(%t, approximate=true)": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "erf(%t)": erf,
    "silu(%t)": lambda x: x / (1 + np.exp(-x)),
    "hard_swish(%t)": lambda x: x * (x + 3).clip(0, 6) / 6,
    "leaky_relu(%t, alpha=0.25)": lambda x: np.where(x < 0, x / 4, x),
    "prelu(%t, %slopes)": lambda x: np.where(x < 0, x * -3, x),
    "clip(%t, low=0, high=6)": lambda x: x.clip(0, 6),
    "softmax(%t, axis=2)": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "rms_norm(%t, %two, axes=[2], epsilon=0.01)": lambda x: normalised(x) * 2,
    "layer_norm(%t, %two, %two, axes=[2], epsilon=0.01)": lambda x: normalised(x - x.mean(-1, keepdims=True)) * 2 + 2,
}


@pytest.mark.parametrize("perm", [[0, 1, 2], [0, 2, 1]])
@pytest.mark.parametrize("call", FORMULAS)
def test_formula(build, start, call, perm):
    package = build(
        f"""graph(%x: float32[n,211,130]) {{
          %two = constant float32[] 2 %slopes = constant float32[{x.shape[perm[2]]}] -3
          %t = transpose(%x, perm={perm}) %y = {call} return %y }}""",
        level=0,
    )
    expected = FORMULAS[call](x.transpose(perm).astype(np.float64))
    np.testing.assert_allclose(start(package, 2).run({"x": x})["y"], expected, rtol=1e-6, atol=2e-6)
    assert package.run({"x": x[:0]})["y"].shape == expected[:0].shape


def test_softmax_over_few_classes(build):
    package, logits = build("graph(%x: float32[n,3]) { %y = softmax(%x, axis=1) return %y }"), x.reshape(-1, 3)
    expected = FORMULAS["softmax(%t, axis=2)"](logits.astype(np.float64))
    np.testing.assert_allclose(package.run({"x": logits})["y"], expected, rtol=1e-6, atol=2e-6)


def test_gelu_far_from_zero(build):
    package = build("graph(%x: float32[5]) { %y = gelu(%x) return %y }")
    y = package.run({"x": [-1e30, -20, 20, 1e30, math.nan]})["y"]
    np.testing.assert_array_equal(y, np.float32([0, 0, 20, 1e30, math.nan]))


@pytest.mark.parametrize("extreme", [3, 127])
def test_integer_products_stay_exact(build, extreme):
    package = build(f"""graph(%x: uint8[2,2001]) {{
        %w = constant int8[2001,3] {extreme} %y = matmul_integer(%x, %w) return %y }}""")
    assert "matmul_centred" in package.source
    assert package.run({"x": np.full((2, 2001), 255, np.uint8)})["y"].tolist() == [[255 * extreme * 2001] * 3] * 2
