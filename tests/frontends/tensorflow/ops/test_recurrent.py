from itertools import product

import pytest

from tests.support.tensorflow.harness import (
    Const,
    assert_same,
    case,
    check,
    data,
    each,
    fed,
    run_irc,
    run_tensorflow,
)

STEPS, BATCH, INPUTS, HIDDEN = 5, 2, 3, 4
STATE = (data(BATCH, HIDDEN, low=-5, high=5), data(BATCH, HIDDEN, seed=1))
PARAMETERS = (
    Const(data(INPUTS + HIDDEN, 4 * HIDDEN, low=-1, high=1)),
    *(Const(data(HIDDEN, seed=seed)) for seed in range(3)),
    Const(data(4 * HIDDEN)),
)
SETTINGS = [{}, {"use_peephole": True}, {"cell_clip": 0.5, "use_peephole": True}, {"cell_clip": -1.0}]
SEQUENCE = data(STEPS, BATCH, INPUTS)


def layer(op, limit=STEPS, **attributes):
    return case(op, fed(limit, "int64"), SEQUENCE, *STATE, *PARAMETERS, **attributes)


CASES = [
    *(
        case("LSTMBlockCell", SEQUENCE[0], *STATE, *PARAMETERS, **settings)
        for settings in (*SETTINGS, {"forget_bias": 0.25})
    ),
    *(layer(op, **settings) for op, settings in product(("BlockLSTM", "BlockLSTMV2"), SETTINGS)),
    layer("BlockLSTM", forget_bias=0.0),
    case("GRUBlockCell", SEQUENCE[0], STATE[1], data(7, 8), data(7, 4), data(8), data(4)),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


@pytest.mark.parametrize("limit", [0, 3])
def test_steps_past_the_limit_give_zero_states(limit):
    graph, feeds, _ = layer("BlockLSTM", limit).graph()
    states = ["op:1", "op:6"]  # TensorFlow leaves the other outputs of those steps undefined
    assert_same(run_irc(graph, feeds, states), run_tensorflow(graph, feeds, states))
