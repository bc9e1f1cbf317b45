import numpy as np
import pytest

from irc.ir import ops
from irc.testing import check_pass
from irc.transforms.passes.legalize import Legalize
from tests.support.decompositions.families import check_decomposes
from tests.support.kernels import normal


def test_attention_is_two_products_around_a_softmax():
    check_pass(
        Legalize(only="attention"),
        "graph(%q: float32[n, 4], %k: float32[m, 4]) { %y = attention(%q, %k, %k, scale=1.0) return %y }",
        """graph(%q: float32[n, 4], %k: float32[m, 4]) {
          %t = transpose(%k, perm=[1, 0])
          %s = matmul(%q, %t)
          %w = softmax(%s, axis=1)
          %y = matmul(%w, %k)
          return %y
        }""",
    )


def test_scale_mask_and_shared_heads():
    check_decomposes(ops.Attention(0.3), normal(2, 3, 5, 4), normal(2, 1, 6, 4), normal(6, 7), normal(2, 1, 1, 6))


def test_a_row_that_sees_no_key():
    mask = np.float32([[0, 0, -np.inf], [-np.inf] * 3])
    check_decomposes(ops.Attention(0.3, zero_nan_rows=True), normal(2, 4), normal(3, 4), normal(3, 5), mask)


@pytest.mark.parametrize("options", [{"softcap": 1.5}, {"causal": True}, {"causal": True, "window": 2}])
def test_groups_positions_and_lengths(options):
    operands = normal(2, 4, 3, 4), normal(2, 2, 6, 4), normal(2, 2, 6, 5), normal(3, 6)
    check_decomposes(ops.Attention(0.3, group=2, **options), *operands, np.int64([3, -1]), np.int64([6, 1]))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("depth", [4, 7])
def test_rotary(interleaved, depth):
    check_decomposes(ops.Rotary(interleaved), normal(2, 3, depth), normal(3, 4), normal(2, 1, 4), constants=(1, 2))


@pytest.mark.parametrize("starts", [np.int64(3), np.int64([0, 2])])
@pytest.mark.parametrize("count", [0, 2])
def test_update_slice(starts, count):
    check_decomposes(ops.UpdateSlice(2), normal(2, 3, 5, 2), normal(2, 3, count, 2), starts)
