import numpy as np
import pytest

from irc.ir import DType, ops
from tests.support.decompositions.families import check_decomposes
from tests.support.kernels import normal


def qvalues(*shape, low=0):
    return np.random.default_rng(shape).integers(low, 256, shape).astype(np.uint8)


@pytest.mark.parametrize(("block", "shape"), [(0, ()), (0, (5,)), (2, (2, 3, 3))])
def test_quantize_and_dequantize(block, shape):
    scale = np.abs(normal(*shape)) / 50
    check_decomposes(ops.Quantize(DType.UINT8, axis=1, block=block), normal(2, 5, 3), scale, qvalues(*shape))
    check_decomposes(ops.Quantize(DType.INT4, axis=1, block=block), normal(2, 5, 3), scale)
    check_decomposes(ops.Dequantize(axis=1, block=block), qvalues(2, 5, 3), scale, qvalues(*shape), tolerance=0)


def test_a_zero_point_of_zero_costs_nothing():
    assert "sub" not in check_decomposes(ops.Dequantize(), qvalues(4), np.float16(0.3), np.uint8(0), constants=[2])


@pytest.mark.parametrize("x", [normal(4, 9), np.abs(normal(5)), np.zeros(3, np.float32)])
def test_dynamic_quantize(x):
    check_decomposes(ops.DynamicQuantize(), x, tolerance=0)


@pytest.mark.parametrize("depth", [7, 701])
def test_integer_products_stay_exact(depth):
    x, zero = qvalues(2, 3, depth, low=250), np.array([0, 1, 2, 3], np.uint8)
    check_decomposes(ops.MatMulInteger(), x, qvalues(depth, 4, low=250), np.uint8(1), zero)
    op = ops.ConvInteger(strides=[1], pads=[(1, 0)], layout="channels_first")
    check_decomposes(op, x.swapaxes(1, 2), qvalues(4, depth, 2, low=250), np.uint8(1), zero)
