"""Recurrent layers against TensorFlow's cells. The ONNX frontend's tests cover the rest against ONNX Runtime."""

import math

import numpy as np
import pytest
import tensorflow as tf

from irc.ir import ExecutionError, InferenceError, ops
from tests.support.kernels import assert_close, compute, normal


def lstm_operands(steps, batch, inputs, hidden):
    weights = normal(inputs, 4 * hidden, seed=1), normal(hidden, 4 * hidden, seed=2) / math.sqrt(hidden)
    states = normal(batch, hidden, seed=3), normal(batch, hidden, seed=4)
    return normal(steps, batch, inputs), *weights, normal(4 * hidden), *states


@pytest.mark.parametrize(
    ("steps", "hidden", "cell_clip", "peep"),
    [(6, 4, math.inf, False), (1, 64, math.inf, False), (6, 4, 0.4, False), (6, 4, 0.4, True)],
)
def test_lstm_matches_block_lstm(steps, hidden, cell_clip, peep):
    x, weights, recurrence, bias, h, c = operands = lstm_operands(steps, 2, 3, hidden)
    peepholes = normal(3, hidden, seed=5)

    def reorder(parameter):
        i, o, f, n = np.split(parameter, 4, -1)
        return np.concatenate([i, n, f, o], -1)

    expected = tf.raw_ops.BlockLSTM(
        seq_len_max=steps, x=x, cs_prev=c, h_prev=h, w=reorder(np.concatenate([weights, recurrence])),
        wci=peepholes[0], wco=peepholes[1], wcf=peepholes[2], b=reorder(bias), forget_bias=0.0,
        cell_clip=cell_clip if cell_clip < math.inf else -1.0, use_peephole=peep,
    )  # fmt: skip
    y, last_h, last_c = compute(ops.Lstm(cell_clip=cell_clip), *operands, *([[steps] * 2, peepholes] if peep else []))
    assert_close(y, expected.h)
    assert_close(last_h, expected.h[-1])
    assert_close(last_c, expected.cs[-1])


def test_gru_matches_the_block_cell():
    x, weights, recurrence, bias, h = normal(1, 2, 3), normal(3, 12), normal(4, 12), normal(2, 12), normal(2, 4)
    (wz, wr, wn), (bz, br, bn) = np.split(np.concatenate([weights, recurrence]), 3, 1), np.split(bias.sum(0), 3)
    expected = tf.raw_ops.GRUBlockCell(
        x=x[0], h_prev=h, w_ru=np.hstack([wr, wz]), w_c=wn, b_ru=np.hstack([br, bz]), b_c=bn
    )
    assert_close(compute(ops.Gru(), x, weights, recurrence, bias, h)[1], expected.h)


def test_no_steps_keep_the_state_and_no_rows_give_nothing():
    operands = lstm_operands(0, 2, 3, 4)
    y, h, c = compute(ops.Lstm(), *operands)
    assert y.shape == (0, 2, 4)
    assert_close([h, c], operands[-2:], 0)
    assert compute(ops.Lstm(), *lstm_operands(3, 0, 3, 4))[0].shape == (3, 0, 4)


def test_operands_are_left_alone():
    operands = lstm_operands(9, 1, 3, 4)
    for operand in operands:
        operand.flags.writeable = False
    assert_close(compute(ops.Lstm(), *operands)[0], compute(ops.Lstm(), *lstm_operands(9, 1, 3, 4))[0], 0)


def test_lengths_past_the_end_fail():
    with pytest.raises(ExecutionError, match="lengths must be from 0 to 3"):
        compute(ops.Lstm(), *lstm_operands(3, 2, 3, 4), [1, 4])


def test_misshapen_weights_are_refused():
    with pytest.raises(InferenceError, match=r"the weights must have shape \[3, 12\]"):
        compute(ops.Gru(), normal(1, 2, 3), normal(3, 16), normal(4, 12), normal(2, 12), normal(2, 4))
