"""Wide dense layers, attention and norms, which may keep their results feature-major, against float64."""

import math

import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, dims, ops

WIDTH, HIDDEN, HEADS = 520, 644, 4
rng = np.random.default_rng(0)
erf = np.vectorize(math.erf, otypes=[float])


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


SHAPES = dict.fromkeys(["query", "key", "value", "joined"], (WIDTH, WIDTH)) | {
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
}
LAYERS = {name: (normal(*shape) / np.float32(shape[0] ** 0.5), normal(shape[1])) for name, shape in SHAPES.items()}
SCALE, SHIFT = normal(2, WIDTH)


def encoder_module():
    b, (n, t) = Builder(Module()), map(dims.symbol, "nt")
    x = b.module.add_input("x", TensorType(DType.FLOAT32, (n, t, WIDTH)))
    mask = b.module.add_input("mask", TensorType(DType.FLOAT32, (n, 1, 1, t)))
    leading = [b.size(x, 0), b.size(x, 1)]

    def layer(name, x):
        return b.emit(ops.Dense(), x, *LAYERS[name])

    def heads(name):
        return b.transpose(b.reshape(layer(name, x), [*leading, HEADS, WIDTH // HEADS]), (0, 2, 1, 3))

    attended = b.emit(ops.Attention(0.125), heads("query"), heads("key"), heads("value"), mask)
    y = b.add(layer("joined", b.reshape(b.transpose(attended, (0, 2, 1, 3)), [*leading, WIDTH])), x)
    y = b.emit(ops.LayerNorm((2,), 0.01), y, SCALE, SHIFT)
    y = b.emit(ops.Relu(), b.add(layer("down", b.emit(ops.Gelu(), layer("up", y))), y))
    b.module.add_output("y", b.emit(ops.Softmax(2), y))
    b.module.add_output("first", b.slice(y, 1, 0, 1))
    return b.module


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def encoder(x, mask):
    def layer(name, x):
        return x.astype(np.float64) @ LAYERS[name][0] + LAYERS[name][1]

    query, key, value = (layer(name, x).reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2) for name in list(LAYERS)[:3])
    attended = softmax(query @ key.swapaxes(2, 3) / 8 + mask) @ value
    y = layer("joined", attended.swapaxes(1, 2).reshape(x.shape)) + x
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 0.01) * SCALE + SHIFT
    hidden = layer("up", y)
    y = (layer("down", hidden * (1 + erf(hidden / 2**0.5)) / 2) + y).clip(0)
    return {"y": softmax(y), "first": y[:, :1]}


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_encoder(build, start, threads):
    package = build(encoder_module())
    assert package.source.count("k.wide_dense(") == 6
    model = start(package, threads)
    for batch, length in [(1, 64), (1, 64), (3, 23), (1, 64), (3, 23), (1, 1), (2, 7), (1, 401), (1, 401)]:
        x, mask = normal(batch, length, WIDTH), np.zeros((batch, 1, 1, length), np.float32)
        mask[..., 1 + rng.integers(length) :] = -np.inf
        results = model.run({"x": x, "mask": mask})
        for name, expected in encoder(x, mask).items():
            assert results[name].flags.c_contiguous
            np.testing.assert_allclose(results[name], expected, atol=3e-5)


@pytest.mark.parametrize(("key_heads", "keys"), [(1, 5), (3, 5), (3, 0)])
def test_attention_with_shared_or_no_keys(build, key_heads, keys):
    package = build("""graph(%q: float32[2,3,4,6], %k: float32[2,h,t,6], %v: float32[2,h,t,7]) {
        %a = attention(%q, %k, %v, scale=1) %y = neg(%a) return %y }""")
    for _ in range(2):
        query, key, value = normal(2, 3, 4, 6), normal(2, key_heads, keys, 6), normal(2, key_heads, keys, 7)
        expected = -softmax(query.astype(np.float64) @ key.swapaxes(2, 3)) @ value
        np.testing.assert_allclose(package.run({"q": query, "k": key, "v": value})["y"], expected, atol=1e-5)


@pytest.mark.parametrize("tokens", [1, 16, 64])
def test_a_tied_embedding_is_stored_once_and_runs_as_a_dense_layer(build, start, tokens):
    table = np.random.default_rng(0).standard_normal((17_000, 128), np.float32)
    b = Builder(Module())
    weights, indices = b.const(table), np.arange(tokens)[None] * 200
    rows = b.emit(ops.Gather(), weights, b.module.add_input("x", TensorType(DType.INT64, indices.shape)))
    b.module.add_output("y", b.emit(ops.Neg(), b.emit(ops.MatMul(), rows, b.transpose(weights, (1, 0)))))
    package = build(b.module)
    assert "matmul(" not in package.source
    assert (package.folder / "weights.bin").stat().st_size == table.nbytes
    expected = -(table[indices].astype(np.float64) @ table.T)
    np.testing.assert_allclose(start(package, 1).run({"x": indices})["y"], expected, atol=1e-4, rtol=1e-5)
