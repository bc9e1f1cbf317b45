import typing

import pytest

from irc.ir import ops
from irc.ir.ops.recurrent import GateName
from tests.support.decompositions.families import check_decomposes
from tests.support.kernels import normal


def operands(gates, steps, bias_rows=()):
    matrices = normal(2, 4 * gates), normal(4, 4 * gates) / 3
    return normal(steps, 3, 2), *matrices, normal(*bias_rows, 4 * gates), normal(3, 4)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("extras", [[], [[5, 0, 2]], [[5, 4, 5], normal(3, 4, seed=2)]])
def test_lstm(reverse, extras):
    op = ops.Lstm(reverse=reverse, clip=1.5, cell_clip=0.8) if len(extras) == 2 else ops.Lstm(reverse=reverse)
    assert "while" not in check_decomposes(op, *operands(4, 5), normal(3, 4, seed=1), *extras)


@pytest.mark.parametrize("linear_before_reset", [False, True])
def test_gru(linear_before_reset):
    check_decomposes(ops.Gru(linear_before_reset=linear_before_reset, clip=2), *operands(3, 3, [2]), [1, 3, 2])


@pytest.mark.parametrize("name", typing.get_args(GateName))
def test_rnn_with_each_function(name):
    check_decomposes(ops.Rnn([(name, 0.3, 0.6)]), *operands(1, 2))


@pytest.mark.parametrize("steps", [0, 65])
def test_empty_and_long_layers_become_loops(steps):
    assert "while" in check_decomposes(ops.Rnn(reverse=True), *operands(1, steps))
