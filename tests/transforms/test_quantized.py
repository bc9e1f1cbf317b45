import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, ops
from irc.runtime import run
from irc.transforms.quantized import absorbed, covering_group, is_absorbed, match_group

QVALUES = np.random.default_rng(0).integers(-127, 128, (6, 3)).astype(np.int8)
SCALES = np.float32([0.01, 0.02, 0.03])
X_SCALE, X_ZERO, Y_SCALE, Y_ZERO = np.float32(0.05), np.uint8(120), np.float32(0.1), np.uint8(100)


def dense(scales=SCALES, bias=None, *, axis=1, qvalues=QVALUES, after=(), activation="none"):
    """The builder, and the float op of a quantised dense layer. `bias` holds floats, or int32 values and scales."""
    b = Builder(Module())
    x = b.emit(ops.Dequantize(), b.module.add_input("x", TensorType(DType.UINT8, (64, 6))), X_SCALE, X_ZERO)
    operands = [x, b.emit(ops.Dequantize(axis=axis), qvalues, scales)]
    if bias is not None:
        operands.append(b.emit(ops.Dequantize(), *bias) if isinstance(bias, tuple) else b.const(np.float32(bias)))
    y = product = b.emit(ops.Dense(activation), *operands)
    for op in after:
        y = b.emit(op, y)
    b.module.add_output("y", b.emit(ops.Quantize(DType.UINT8), y, Y_SCALE, Y_ZERO))
    return b, product.node


def assert_integers_agree(b, group):
    x = np.random.default_rng(1).integers(90, 150, (64, 6)).astype(np.uint8)
    weights = group.inputs[1]
    sums = (x.astype(np.int64) - X_ZERO) @ (weights.const.astype(np.int64) - weights.zero_point)
    sums += 0 if group.bias is None else group.bias
    assert np.abs(sums).max() < 2**31
    assert (weights.scale > 0).all()
    qvalues = np.clip(np.rint(sums * group.sum_scale / Y_SCALE) + Y_ZERO, *group.clamp)
    assert np.abs(qvalues - run(b.module, {"x": x})["y"]).max() <= 1


def test_an_int32_bias_at_the_usual_scale_keeps_its_values():
    qvalues = np.int32([2**30 + 1, -7, 0])
    group = match_group(dense(bias=(qvalues, X_SCALE * SCALES))[1])
    np.testing.assert_array_equal(group.bias, qvalues)


@pytest.mark.parametrize(
    "layer",
    [
        {},
        {"bias": [1, -2, 3]},
        {"bias": (np.int32([100, -200, 300]), np.float32(0.01))},
        {"scales": np.float32(0.02), "bias": [1, -2, 3]},
        {"scales": np.float32([0.01, 0, 0.03]), "bias": [1, -2, 3]},
        {"scales": np.float32([0.01, 0, 0.03])},
        {"scales": np.float32(0), "bias": [1, -2, 3]},
        {"scales": np.float32([0.01, 1e-12, 0.03]), "bias": [1, -2, 3]},
        {"activation": "relu6"},
        {"after": [ops.Relu(), ops.Clip(-3, 2.02)]},
        {"after": [ops.Relu(), ops.Clip(-3, -2)]},
    ],
)
def test_integer_arithmetic_on_a_group_gives_the_float_result(layer):
    b, node = dense(**layer)
    assert_integers_agree(b, match_group(node))


@pytest.mark.parametrize(
    "layer",
    [
        {"scales": np.float32([0.01] * 6), "axis": 0},
        {"scales": -SCALES},
        {"bias": [np.inf, 0, 0]},
        {"bias": [1e9, 0, 0]},
        {"scales": np.float32(10), "bias": [0.25, 0, 0]},
        {"after": [ops.Tanh()]},
    ],
)
def test_what_integers_cannot_compute_is_no_group(layer):
    assert match_group(dense(**layer)[1]) is None


def test_a_float_result_with_another_reader_is_no_group():
    b, node = dense()
    b.module.add_output("z", b.emit(ops.Quantize(DType.INT8), node.result, Y_SCALE))
    assert match_group(node) is None


def test_a_shared_dequantize_is_not_absorbed():
    b, node = dense(after=[ops.Relu()])
    x, weights = node.operands
    b.module.add_output("z", b.emit(ops.Tanh(), x))
    group = match_group(node)
    assert group.clamp == (100, 255)
    assert [covering_group(member).node for member in group.nodes] == [node] * 3
    assert absorbed([group]) == {*group.nodes, weights.node}
    computed = [n for n in b.module.walk() if not isinstance(n.op, ops.Constant)]
    assert {n for n in computed if is_absorbed(n, lambda _: True)} == absorbed([group])


def test_the_other_dtype_stands_for_the_same_numbers():
    x, weights = match_group(dense()[1]).inputs
    assert x.with_dtype(DType.INT8).zero_point == -8
    unsigned = weights.with_dtype(DType.UINT8)
    np.testing.assert_array_equal(unsigned.const.astype(int) - unsigned.zero_point, QVALUES)
