import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from irc import load_package
from tests.support import small_models as models
from tests.support.caffe import nets
from tests.support.inspection.training_graphs import write_training_graph
from tests.support.onnx.models import floats, parse
from tests.support.small_models import node, placeholder


@pytest.fixture
def inspect(irc_command):
    return lambda model, targets="numpy": json.loads(
        irc_command("inspect", model, "--target", targets, "--json").stdout
    )


def paste(irc_command, found):
    return json.loads(irc_command(*shlex.split(found["command"])[1:], "--json").stdout)


def test_ports_counts_and_cost(inspect):
    found = inspect(models.write_onnx())
    assert found["format"] == "onnx"
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["n", 4]}]
    assert found["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["n", 3]}]
    assert found["ops"] == {"MatMul": 1, "Relu": 1, "Tanh": 1, "Softmax": 1}
    assert found["parameters"] == 12
    cost = {"flops": 2 * 12 + 3 * 3, "peak_activation_bytes": 4 * (4 + 3), "assumed_sizes": {"n": 1}}
    assert found["cost"] == cost | {"is_lower_bound": False}


@pytest.mark.parametrize(
    ("body", "weights", "multiply_adds"),
    [
        ("y = Conv<group = 2>(x, w)", (6, 2, 3, 3), 6 * 6 * 6 * 2 * 9),
        ("y = ConvTranspose<strides = [2, 2]>(x, w)", (4, 5, 2, 2), 4 * 64 * 5 * 4),
        ('y = Einsum<equation = "abcd,dbe->abce">(x, w)', (8, 4, 5), 4 * 8 * 8 * 5),
    ],
)
def test_flops(inspect, body, weights, multiply_adds):
    model = models.write_onnx(f"g (float[1, 4, 8, 8] x) => (float[a, b, c, d] y) {{ {body} }}", w=floats(*weights))
    assert inspect(model)["cost"]["flops"] == 2 * multiply_adds


def test_what_each_target_lacks(irc_command, inspect):
    model = models.write_onnx("g (float[7, 7] x) => (float y) { [volume] y = Det(x) }")
    targets = inspect(model, "numpy,mnn")["targets"]
    assert (targets["numpy"], [gap["source"] for gap in targets["mnn"]]) == ([], ["volume"])
    assert "mnn lacks 1 det" in irc_command("inspect", model).stdout


def test_all_unsupported_ops_come_at_once_with_a_command_for_the_rest(irc_command, inspect):
    layers = [node("a", "Relu", "x"), node("b", "Neg", "a"), node("c", "Odd", "b"), node("y", "Odder", "c")]
    found = inspect(models.write_graph(placeholder(), *layers, name="it's mine.pbtxt"))
    assert [gap["op"] for gap in found["unsupported"]] == ["Odd", "Odder"]
    assert [port["name"] for port in (*found["inputs"], *found["outputs"])] == ["x", "y"]
    assert [port["name"] for port in paste(irc_command, found)["outputs"]] == ["b"]


def test_an_unsupported_start_is_cut_off(irc_command, inspect):
    head = nets.inputs(raw=(1, 2, 4, 4)) + nets.layer("Input", "", "unused") + nets.layer("Odd", "raw", "data")
    assert inspect(models.write_caffe(head))["parameters"] == 3 * 2 * 9 + 3
    shaped = "attr { key: 'shape' value { shape { dim { size: 2 } } } } attr { key: 'T' value { type: DT_FLOAT } }"
    layers = [node("a", "Odd", "x", rest=shaped), node("b", "Neg", "a"), node("y", "Relu", "b")]
    found = inspect(models.write_graph(placeholder(), *layers))
    assert [port["name"] for port in paste(irc_command, found)["inputs"]] == ["a"]


def test_training_leftovers(irc_command, inspect):
    layers = [node("dropout/mul", "Mul", "x", "keep_prob"), node("y", "Identity", "dropout/mul")]
    layers += [node("gradients/g", "Neg", "y"), node("loss", "ScalarSummary", "y")]
    found = inspect(models.write_graph(placeholder(), placeholder("keep_prob", shape=""), *layers))
    assert found["leftovers"] == {"dropout": 1, "no-ops": 1, "gradients": 1, "summaries": 1}
    assert [port["name"] for port in paste(irc_command, found)["inputs"]] == ["x"]


def test_a_training_graph_gives_its_prediction_not_its_loss(irc_command, inspect):
    layers = [node("guess", "Relu", "x"), node("miss", "Sub", "guess", "labels"), node("loss", "Square", "miss")]
    layers += [node("gradients/g", "Neg", "miss"), node("step", "ApplyGradientDescent", "gradients/g")]
    found = paste(irc_command, inspect(models.write_graph(placeholder(), placeholder("labels"), *layers)))
    assert [port["name"] for port in (*found["inputs"], *found["outputs"])] == ["x", "guess"]


def test_data_that_skips_the_layers_is_no_label(inspect):
    layers = [node("detail", "Relu", "x"), node("guess", "Add", "detail", "blurred"), node("spread", "Sqrt", "guess")]
    layers += [node("miss", "Sub", "guess", "labels"), node("step", "ApplyGradientDescent", "miss")]
    found = inspect(models.write_graph(*map(placeholder, ("x", "blurred", "labels")), *layers))
    assert found["command"].endswith("--outputs guess")


@pytest.mark.parametrize("source", ["placeholders", "queue", "dataset"])
def test_the_command_for_a_training_graph_gives_its_predictions(irc_command, inspect, source):
    images, expected = write_training_graph(source)
    found = inspect("run", "numpy,mace")
    report = paste(irc_command, found)
    assert found["problem"] is None
    assert [port["name"] for port in report["outputs"]] == ["probabilities" if source == "queue" else "logits"]
    (port,) = report["inputs"]
    (actual,) = load_package(report["out"]).run({port["name"]: images}).values()
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_scalar_that_switches_nothing_stays_an_input(inspect):
    noisy = "g (float[3] x, float temperature) => (float[3] y) { n = RandomNormalLike(x) y = Div(n, temperature) }"
    assert "--freeze" not in inspect(models.write_onnx(noisy))["command"]


def test_trying_a_target_does_not_warn(irc_command):
    assert irc_command("inspect", "model.pb", "--target", "mace").stderr == ""


def test_a_missing_shape_is_asked_for(irc_command, inspect):
    found = inspect(models.write_caffe(nets.layer("Data", "", "data label"), nets.layer("Accuracy", "out label", "a")))
    assert found["leftovers"] == {"data layers": 1, "losses": 1}
    assert [port["name"] for port in paste(irc_command, found)["inputs"]] == ["data"]
    assert found["cost"] is None


def test_the_functions_of_a_saved_model_are_counted(inspect):
    found = inspect(models.write_saved_model())
    assert (found["ops"]["MatMul"], found["parameters"]) == (1, np.prod((4, 3)))


def test_the_command_names_a_target_that_takes_the_model(irc_command, inspect):
    model = parse("g (float[2] x) => (float[2] y) { y = mine.Odd(x) }")
    model.opset_import.add(domain="mine", version=1)
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert paste(irc_command, inspect("m.onnx"))["target"] == "onnx"
    assert paste(irc_command, inspect(models.write_onnx(), "tflite"))["target"] == "tflite"


def test_the_shapes_in_the_command_fit_the_model(irc_command, inspect):
    unknown = [placeholder(name, shape="unknown_rank: true") for name in "ab"]
    found = inspect(models.write_graph(*unknown, node("y", "Sub", "a", "b")))
    assert [port["name"] for port in paste(irc_command, found)["inputs"]] == ["a", "b"]


def test_a_fragment_is_not_called_ready(irc_command):
    layers = [node("a", "Relu", "x"), node("b", "Odd", "a"), node("y", "Odder", "b")]
    text = irc_command("inspect", models.write_graph(placeholder(), *layers), "--target", "numpy").stdout
    assert "2 of 4 nodes" in text and "ready for" not in text


def test_sizes_in_the_terminal_are_short(irc_command):
    model = models.write_onnx("g (float[a] x, float[b] z) => (float[c] y) { y = Add(x, z) }")
    assert "y: float32[f(a, b)]" in irc_command("inspect", model, "--target", "ir").stdout
