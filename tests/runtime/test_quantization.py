"""Quantisation against stated values, and integer products against int64 arithmetic."""

import numpy as np
import pytest

from irc.ir import DType, InferenceError, ops
from tests.support.kernels import assert_close, compute, normal

NOT_QUANTIZED = (DType.BFLOAT16, DType.FLOAT8E8M0)


def test_quantize_rounds_ties_to_even_before_the_offset_and_saturates():
    x = np.array([0.25, 0.75, -0.25, 1e9, -np.inf], np.float32)
    assert compute(ops.Quantize(DType.INT8), x, np.float32(0.5), np.int8(1)).tolist() == [1, 3, 1, 127, -128]
    assert compute(ops.Quantize(DType.INT4), x, np.float32(0.5)).tolist() == [0, 2, 0, 7, -8]
    assert compute(ops.Quantize(DType.INT32), x, np.float32(0.25)).tolist() == [1, 3, -1, 2**31 - 1, -(2**31)]
    assert compute(ops.Quantize(DType.UINT8), x[1], np.float32(0.5), np.uint8(3)).tolist() == 5


def test_dequantize_by_blocks_with_a_short_last_one():
    qvalues, scale = np.array([[0, 1, 2, 3, 255]], np.uint8), np.array([[1, 2, 4]], np.float32)
    result = compute(ops.Dequantize(axis=1, block=2), qvalues, scale, np.array([[1, 5, 0]], np.uint8))
    assert result.tolist() == [[-1, 0, -6, -4, 1020]]


def test_dynamic_quantize_of_zeros():
    qvalues, scale, zero_point = compute(ops.DynamicQuantize(), np.zeros(3, np.float32))
    assert (qvalues.tolist(), scale, zero_point) == ([0, 0, 0], 1, 0)


def large_qvalues(*shape):
    return np.random.default_rng(0).integers(250, 256, shape).astype(np.uint8)


def test_matmul_integer_is_exact_past_float32():
    a, b, b_zero = large_qvalues(2, 3, 2001), large_qvalues(2001, 4), np.array([0, 1, 2, 255], np.uint8)
    expected = (a.astype(np.int64) - 1) @ (b.astype(np.int64) - b_zero)
    assert expected.max() > 2**26
    assert_close(compute(ops.MatMulInteger(), a, b, np.uint8(1), b_zero), expected.astype(np.int32), 0)


def test_conv_integer_is_exact_past_float32():
    x, weights, zero = large_qvalues(1, 3, 2001), large_qvalues(1, 2001, 2), np.array([0, 2], np.uint8)
    expected = x.astype(np.int64) @ (weights[0].astype(np.int64) - zero)
    assert_close(compute(ops.ConvInteger(strides=[1]), x, weights, np.uint8(0), zero), expected.astype(np.int32), 0)


def test_the_scale_must_fit_the_axis():
    with pytest.raises(InferenceError, match=r"the scale must have shape \[3\]"):
        compute(ops.Quantize(DType.INT8, axis=1), normal(2, 3), normal(2))


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.is_carried and dtype not in NOT_QUANTIZED])
def test_narrow_values_saturate_at_their_limits(dtype):
    assert compute(ops.Quantize(dtype), np.float32([-1e9, 1e9]), np.float32(1)).tolist() == list(dtype.limits)
