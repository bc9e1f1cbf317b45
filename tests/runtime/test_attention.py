"""Attention against its formula in double precision."""

import numpy as np
import pytest

from irc.ir import InferenceError, ops
from irc.runtime.numpy.attention import attend_heads
from irc.runtime.numpy.decoder import attend_cache
from tests.support.kernels import assert_close, compute, normal


@pytest.mark.parametrize("mask_shape", [None, (6,), (5, 6), (2, 1, 1, 6)])
def test_attention_is_a_weighted_mean(mask_shape):
    query, key, value = normal(2, 3, 5, 4), normal(2, 1, 6, 4), normal(6, 7)
    masks = [np.where(normal(*mask_shape) > 1, -np.inf, normal(*mask_shape, seed=1))] if mask_shape else []
    weights = np.exp(0.3 * query.astype(np.float64) @ key.swapaxes(-1, -2) + sum(masks))
    expected = weights / weights.sum(-1, keepdims=True) @ value
    assert_close(compute(ops.Attention(0.3), query, key, value, *masks), expected.astype(np.float32))


def test_large_scores_do_not_overflow():
    keys = np.eye(3, dtype=np.float16) * 300
    assert_close(compute(ops.Attention(1), keys, keys, keys), keys, 0)


def test_no_keys_give_zeros():
    assert_close(compute(ops.Attention(1), normal(2, 4), normal(0, 4), normal(0, 3)), np.zeros((2, 3), np.float32))


def test_the_mask_must_fit_the_scores():
    with pytest.raises(InferenceError, match="the mask"):
        compute(ops.Attention(1), normal(2, 4), normal(3, 4), normal(3, 4), normal(3, 2))


@pytest.mark.parametrize("tuned", [False, True])
def test_rows_that_would_be_nan_are_zeros_on_request(tuned):
    query, key, value, mask = normal(2, 3, 5, 4), normal(2, 3, 6, 4), normal(2, 3, 6, 7), normal(5, 6)
    expected = compute(ops.Attention(0.3), query, key, value, mask)
    mask[1], query[0, 2, 3, 0] = -np.inf, np.nan
    expected[:, :, 1] = expected[0, 2, 3] = 0
    with np.errstate(invalid="ignore"):
        if tuned:
            result = attend_heads(query, key, value, mask, scale=0.3, zero_nan_rows=True)
        else:
            result = compute(ops.Attention(0.3, zero_nan_rows=True), query, key, value, mask)
    assert_close(result, expected)


def decoder_formula(query, key, value, mask, starts, lengths, op):
    """One query at a time."""
    result = np.zeros((*query.shape[:3], value.shape[3]))
    for image, head, row in np.ndindex(query.shape[:3]):
        place = starts[image] + row
        seen = [
            other
            for other in range(min(key.shape[2], lengths[image]))
            if (other <= place or not op.causal) and (place - other < op.window or not op.window)
        ]
        scores = key[image, head // op.group, seen].astype(np.float64) @ query[image, head, row] * op.scale
        weights = np.exp((op.softcap * np.tanh(scores / op.softcap) if op.softcap else scores) + mask[row, seen])
        result[image, head, row] = weights / weights.sum() @ value[image, head // op.group, seen]
    return result.astype(np.float32)


@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("options", [{"softcap": 1.5}, {"causal": True}, {"window": 5}, {"causal": True, "window": 5}])
def test_groups_positions_and_lengths(queries, options):
    operands = normal(3, 6, queries, 4), normal(3, 2, 80, 4), normal(3, 2, 80, 3), normal(queries, 80)
    operands += np.int64([10, -3, 30]), np.int64([99, 40, 20])
    op = ops.Attention(0.3, group=3, **options)
    expected = decoder_formula(*operands, op)
    with np.errstate(invalid="ignore"):
        assert_close(compute(op, *operands), expected)
        assert_close(attend_cache(*operands, **op.attributes()), expected)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_blocks_of_queries_skip_only_keys_that_get_no_weight(hidden):
    is_real = np.arange(150) >= np.reshape([0, 70], (2, 1, 1, 1))
    mask = np.where(is_real & np.tri(140, 150, 10, dtype=bool), 0, hidden).astype(np.float32)
    operands = normal(2, 6, 140, 4), normal(2, 2, 150, 4), normal(2, 2, 150, 3), mask
    op = ops.Attention(0.3, zero_nan_rows=True, group=3)
    with np.errstate(invalid="ignore"):
        assert_close(attend_cache(*operands, **op.attributes()), compute(op, *operands))
