import numpy as np
import pytest

import irc
from irc.ir import dims
from irc.runtime import run
from tests.support.onnx.models import check, floats, load, parse
from tests.support.onnx.texts import FULLY_CONVOLUTIONAL

TRANSFORMER = """
g (int64[batch, length] ids, float[batch, length] mask) => (float[batch, length, 16] y)
  <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[2] middle = {1, 2}, int64[2] heads = {2, 8},
   int64[1] width = {16}, float scale = {0.35}, float unit = {1}, float low = {-10000}> {
    shape = Shape(ids)
    n = Gather(shape, zero)
    t = Gather(shape, one)
    n1 = Unsqueeze(n, first)
    t1 = Unsqueeze(t, first)
    split = Concat<axis=0>(n1, t1, heads)
    merged = Concat<axis=0>(n1, t1, width)
    words = Gather(table, ids)
    places = Slice(table, first, t1, first)
    x = Add(words, places)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm=[0,2,1,3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm=[0,2,3,1]>(k1)
    v0 = Reshape(x, split)  v = Transpose<perm=[0,2,1,3]>(v0)
    m0 = Sub(unit, mask)  m1 = Mul(m0, low)  m = Unsqueeze(m1, middle)
    s0 = MatMul(q, k)  s1 = Mul(s0, scale)  s2 = Add(s1, m)  s = Softmax(s2)
    a0 = MatMul(s, v)  a1 = Transpose<perm=[0,2,1,3]>(a0)  a = Reshape(a1, merged)
    r = Add(x, a)
    h = LayerNormalization(r, gain, gain)
    y = Gelu(h)
}"""


def test_one_transformer_serves_any_batch_and_length(tmp_path):
    weights = {"table": floats(20, 16), "wq": floats(16, 16) / 4, "wk": floats(16, 16).T / 4, "gain": floats(16)}
    feeds = [
        {"ids": np.arange(n * t).reshape(n, t) % 20, "mask": np.float32(np.arange(n * t).reshape(n, t) % t < 4)}
        for n, t in ((1, 1), (2, 7), (5, 3), (3, 20))
    ]
    module = check(tmp_path, parse(TRANSFORMER, 20, **weights), *feeds)
    assert module.outputs["y"].shape == (dims.symbol("batch"), dims.symbol("length"), 16)


def test_one_convolutional_net_serves_any_image(tmp_path):
    weights = {"w1": floats(4, 3, 3, 3) / 4, "w2": floats(4, 1, 3, 3), "w3": floats(8, 2, 3, 3), "p": floats(4) ** 2}
    shapes = (1, 3, 8, 8), (2, 3, 5, 11), (3, 3, 2, 3), (1, 3, 17, 6)
    check(tmp_path, parse(FULLY_CONVOLUTIONAL, **weights), *({"x": floats(*shape)} for shape in shapes))


@pytest.mark.parametrize("declared", ['"?", "?"', "size, size", "-1, -1", "?, ?", "None, None"])
def test_sizes_that_only_look_equal_may_differ(tmp_path, declared):
    module = load(tmp_path, f"g (float[{declared}] x) => (y) {{ t = Transpose(x) y = Shape(t) }}")
    assert run(module, {"x": floats(2, 3)})["y"].tolist() == [3, 2]


def test_a_shared_name_is_checked_when_running(tmp_path):
    module = load(tmp_path, "g (float[n] a, float[n] b) => (y) { y = Shape(b) }")
    package = irc.load_package(irc.compile(module, "numpy", tmp_path / "package").out)
    with pytest.raises(ValueError, match="n=2"):
        package.run({"a": floats(2), "b": floats(3)})


def test_declared_shapes_are_only_hints(tmp_path):
    module = load(tmp_path, "g (float[n] x) => (int64[9] y) <float[7] t> { t = Relu(x) y = Shape(t) }")
    assert run(module, {"x": floats(2)})["y"].tolist() == [2]
