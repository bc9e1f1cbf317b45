import numpy as np
import pytest

from irc.ir import ModelError
from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node, import_model, node_model, op_names

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTHS = Fed(np.int32([5, 2, 0, 2]), "n")


def layer_inputs(op, directions=1, lengths=None, peepholes=False):
    width, states = 3 * GATES[op], range(2 if op == "LSTM" else 1)
    return [
        Fed(normal(5, 4, 2), "tn"),
        normal(directions, width, 2),
        normal(directions, width, 3) / 2,
        normal(directions, 2 * width),
        lengths,
        *(Fed(normal(directions, 4, 3, seed=seed), ".n") for seed in states),
        *([normal(directions, 9)] if peepholes else []),
    ]


def check_layer(op, inputs, **attributes):
    return check_node(op, inputs, 7, outputs=3 if op == "LSTM" else 2, hidden_size=3, **attributes)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_directions_and_lengths(op, direction, lengths):
    check_layer(op, layer_inputs(op, 1 + (direction == "bidirectional"), lengths), direction=direction)


@pytest.mark.parametrize("op", GATES)
def test_clip_and_absent_inputs(op):
    check_layer(op, layer_inputs(op), clip=0.5)
    assert op_names(check_layer(op, layer_inputs(op)[:3])).count(op.lower()) == 1


@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_linear_before_reset(lengths):
    check_layer("GRU", layer_inputs("GRU", lengths=lengths), linear_before_reset=1, clip=1.5)


@pytest.mark.parametrize("options", [{}, {"input_forget": 1}, {"clip": 0.7}])
def test_peepholes(options):
    check_layer("LSTM", layer_inputs("LSTM", peepholes=True), **options)


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "Elu", "ScaledTanh"], [0.3, 0.1, 0.7, 0.9], [0.4, 0.6]),
        (["Sigmoid", "Affine", "Relu", "Sigmoid", "Softplus", "ThresholdedRelu"], [0.3, 0.1], [0.4]),
    ],
)
def test_activations(names, alphas, betas):
    options = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    check_layer("LSTM", layer_inputs("LSTM", 2), direction="bidirectional", **options)


def test_weights_for_the_wrong_count_of_directions():
    with pytest.raises(ModelError, match="directions"):
        import_model(node_model("RNN", layer_inputs("RNN", 2), 14, hidden_size=3))
