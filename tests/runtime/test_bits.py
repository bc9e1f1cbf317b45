import numpy as np
import pytest

from irc.ir import DType, InferenceError, ops
from tests.support.kernels import compute


def test_bitcast_reads_the_ieee_encoding():
    assert compute(ops.BitCast(DType.UINT32), np.float32([1, -0.0])).tolist() == [0x3F800000, 0x80000000]


@pytest.mark.parametrize(("dtype", "message"), [(DType.INT64, "differ in width"), (DType.BFLOAT16, "storage type")])
def test_bitcast_needs_a_native_type_of_the_same_width(dtype, message):
    with pytest.raises(InferenceError, match=message):
        compute(ops.BitCast(dtype), np.float32([1]))
