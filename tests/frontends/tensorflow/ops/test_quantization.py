from itertools import product

import numpy as np
import pytest
import tensorflow as tf

import irc
from irc.runtime import run
from irc.transforms.quantized import match_group
from tests.support.tensorflow.harness import (
    BOTH,
    Const,
    case,
    check,
    check_program,
    data,
    each,
    fed,
    run_tensorflow,
    trace,
)

MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
QVALUES = (tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32)
# Quarters put many values on ties.
X = np.concatenate([data(20, 3, low=-7, high=7), np.arange(-30, 30, dtype=np.float32).reshape(20, 3) / 4])
LOWS, HIGHS = [-1.0, 0.0, -6.3], [2.5, 4.0, 0.7]
RANGES = ((-1.3, 5.1), (0.0, 127.5), (0.5, 2.0), (-64.0, 63.5))


def qvalues(dtype):
    limits = np.iinfo(dtype.name.removeprefix("q"))
    return data(4, 3, dtype=limits.dtype, low=limits.min, high=limits.max).view(dtype.as_numpy_dtype)


def column_by_column(x, lows, highs):
    """TensorFlow's kernel refuses a given range per channel, which the op's definition allows."""
    columns = zip(x.T, lows, highs, strict=True)
    return tf.stack([tf.quantization.quantize_and_dequantize_v2(*column, range_given=True) for column in columns], 1)


CASES = [
    *(case("Dequantize", qvalues(dtype), -1.3, 5.1, mode=mode) for dtype, mode in product(QVALUES, MODES)),
    *(case("Dequantize", Const(qvalues(tf.quint8)), 2.0, 2.0, mode=mode) for mode in MODES),
    case("Dequantize", qvalues(tf.qint8), fed(-6, "float32"), fed(1, "float32"), mode="SCALED", narrow_range=True),
    *(case("Dequantize", qvalues(tf.qint8), LOWS, HIGHS, mode=mode, axis=1) for mode in ("MIN_COMBINED", "SCALED")),
    case("Dequantize", qvalues(tf.quint8).T.copy(), LOWS, HIGHS, axis=0),
    case("Dequantize", qvalues(tf.quint8), -1.3, 5.1, dtype=tf.bfloat16),
    *(
        case("QuantizeV2", X, *bounds, T=dtype, mode=mode)
        for bounds, dtype, mode in product(RANGES, QVALUES[:2], MODES)
    ),
    *(case("QuantizeV2", X, -1.3, 5.1, T=dtype, mode=mode) for dtype, mode in product(QVALUES[2:4], MODES)),
    case("QuantizeV2", X, -63.5, 63.5, T=tf.qint8, mode="SCALED", round_mode="HALF_TO_EVEN", narrow_range=True),
    case("QuantizeV2", X, 0.0, 0.0, T=tf.quint8, ensure_minimum_range=0.5),
    *(case("QuantizeV2", X, LOWS, HIGHS, T=tf.qint8, mode=mode, axis=1) for mode in ("MIN_COMBINED", "SCALED")),
    case("FakeQuantWithMinMaxArgs", X),
    case("FakeQuantWithMinMaxArgs", X, min=-1.3, max=2.0, num_bits=3, narrow_range=True),
    *(
        case("FakeQuantWithMinMaxVars", X, fed(low, "float32"), high, num_bits=bits, narrow_range=narrow)
        for (low, high), (bits, narrow) in product((*RANGES, (0.0, 0.0)), ((8, False), (4, True), (16, False)))
    ),
    *(case("FakeQuantWithMinMaxVarsPerChannel", X, LOWS, HIGHS, narrow_range=narrow) for narrow in BOTH),
    *(
        case("QuantizeAndDequantizeV2", X, *bounds, range_given=True, round_mode=mode, signed_input=signed)
        for bounds, mode, signed in product(RANGES[::3], ("HALF_TO_EVEN", "HALF_UP"), BOTH)
    ),
    case("QuantizeAndDequantizeV2", X, LOWS, HIGHS, axis=1, narrow_range=True, num_bits=4),
    case("QuantizeAndDequantizeV4", X, LOWS, HIGHS, axis=1, range_given=True).against(column_by_column),
    case("QuantizeAndDequantizeV4", X, 0.0, 0.0),
    case("QuantizeAndDequantizeV3", X, -1.3, 5.1, 5),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def fake_quant(x, low, high, axis=None, **options):
    if axis is None:
        return tf.quantization.fake_quant_with_min_max_vars(x, low, high, **options)
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(x, low, high, **options)


def round_trip(x, low, high, axis=None, **options):
    return tf.quantization.quantize_and_dequantize_v2(x, low, high, range_given=axis is None, axis=axis, **options)


@pytest.mark.parametrize("bits", [8, 5])
@pytest.mark.parametrize("rounding", [fake_quant, round_trip])
def test_a_model_trained_for_integers_becomes_groups(rounding, bits):
    def weights(*shape):
        array = data(*shape, low=-1, high=1)
        peaks = np.abs(array).max(tuple(range(len(shape) - 1)))
        return rounding(array, -peaks, peaks, len(shape) - 1, narrow_range=True, num_bits=bits)

    def network(x):
        x = tf.nn.conv2d(rounding(x, -1.3, 1.1), weights(3, 3, 2, 4), 1, "SAME")
        x = tf.nn.batch_normalization(x, 0.1, 2.0, 0.5, np.float32([1, -0.7, 0.3, 2]), 1e-3)
        x = tf.nn.max_pool2d(rounding(tf.nn.relu6(x), 0.0, 6.0, num_bits=bits), 2, 2, "VALID")
        x = tf.nn.depthwise_conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 4, 1), [1] * 4, "VALID")
        x = tf.reshape(rounding(x, -7.3, 9.1), [-1, 36])
        return rounding(tf.nn.bias_add(tf.matmul(x, weights(36, 5)), data(5)), -21.7, 19.3)

    module = irc.optimize(check_program(network, [None, 6, 6, 2], (3, 6, 6, 2)))
    groups = filter(None, map(match_group, module.walk()))
    assert [group.node.op.name for group in groups] == ["conv", "max_pool", "conv", "dense"]
    feeds = {"x0": data(3, 6, 6, 2)}
    (expected,) = run_tensorflow(trace(network, [None, 6, 6, 2]), feeds, ["y:0"])
    np.testing.assert_allclose(run(module, feeds)["y"], expected, atol=1e-5)
