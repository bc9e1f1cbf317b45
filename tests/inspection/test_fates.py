"""What the page is told about each node."""

import collections
import json
import re
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.inspection.units import short_type
from irc.ir import Builder, DType, Module, TensorType, ops
from tests.support import small_models as models
from tests.support.inspection.networks import BRANCHES, LOOP, write_resnet50
from tests.support.onnx.models import floats
from tests.support.small_models import node, placeholder


class Page:
    def __init__(self, text):
        self.data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
        self.nodes, self.graphs = self.data["nodes"], self.data["graphs"]

    def view(self, index=0):
        return [item for item in self.nodes if self.graphs[item["graph"]]["view"] == index]

    def find(self, name=None, *, op=None, region=None, view=0):
        (found,) = (
            item
            for item in self.view(view)
            if item["role"] == "op" and name in (None, item["name"]) and op in (None, item.get("op"))
            if region in (None, self.graphs[item["graph"]]["label"])
        )
        return found

    def fate(self, *arguments, **keywords):
        fate = self.find(*arguments, **keywords)["fate"]
        return fate["kind"], *fate["by"], *(self.nodes[successor]["op"] for successor in fate["into"])

    def operands(self, item):
        return [self.nodes[writer] for writer, _ in item["operands"]]


@pytest.fixture
def page(irc_command):
    def write(model, *flags, target="ir"):
        irc_command("inspect", model, "--html", "page.html", "--target", target, *flags)
        return Page(Path("page.html").read_text("utf-8"))

    return write


def test_each_kind_of_fate(page):
    text = """g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) <float one = {1}, float two = {2}> {
        [convolve] a = Conv(x, w)  [twice] k = Mul(two, two)  [scale] b = Mul(a, k)  [same] c = Identity(b)
        [once] d = Mul(x, one)  [sine] e = Sin(d)  [again] f = Sin(d)  [idle] z = Cos(x)  [all] y = Sum(c, e, f) }"""
    shown = page(models.write_onnx(text, w=floats(2, 2, 1, 1)))
    assert shown.fate("convolve") == ("kept", "conv")
    assert shown.fate("twice") == ("folded", "import")
    assert shown.fate("scale") == ("absorbed", "fold-affine", "conv")
    assert shown.fate("same") == ("removed", "import")
    assert shown.fate("once") == ("removed", "remove-no-ops")
    assert shown.fate("sine") == ("kept", "sin")
    assert shown.fate("again") == ("merged", "cse", "sin")
    assert shown.fate("idle") == ("pruned", "import")
    assert shown.fate("all") == ("lowered", "import", "add", "add")
    assert [shown.nodes[source]["name"] for source in shown.find(op="conv", view=2)["sources"]] == ["convolve", "scale"]


def test_a_pass_lists_no_node_that_survives(page):
    shown = page(write_resnet50(Path("resnet.onnx")))
    listed = collections.Counter(
        (item["name"], kind, shown.nodes[member]["op"])
        for item in shown.data["passes"]
        for kind, members in item["fates"].items()
        for member in members
    )
    assert listed["fold-affine", "absorbed", "BatchNormalization"] == 53
    assert not any(op == "Conv" for *_, op in listed)
    for norm in (item for item in shown.view() if item.get("op") == "BatchNormalization"):
        assert norm["fate"]["into"] == shown.operands(norm)[0]["fate"]["into"]


def test_branches_that_share_names_keep_their_own_edges_and_fates(page):
    shown = page(models.write_onnx(BRANCHES))
    for region, op in (("then_branch", "Sin"), ("else_branch", "Identity")):
        assert [writer["op"] for writer in shown.operands(shown.find("r", region=region))] == [op]
    assert shown.fate("t", region="then_branch") == ("kept", "sin")
    assert shown.fate("t", region="else_branch") == ("removed", "import")
    frozen = page("m.onnx", "--freeze", "c=true")
    assert frozen.fate("t", region="then_branch") == ("kept", "sin")
    assert frozen.fate("r", region="else_branch") == ("pruned", "import")


def test_a_branch_that_a_pass_inlines(page):
    module = Module()
    b, x = Builder(module), module.add_input("x", TensorType(DType.FLOAT32, (2,)))
    module.add_output("y", *b.if_(b.const(True), lambda: [b.emit(ops.Sin(), x)], lambda: [b.emit(ops.Cos(), x)]))
    shown = page(irc.compile(module, "ir", "m.irc", passes=[]).out)
    assert shown.fate(op="if") == shown.fate(op="cos") == ("removed", "fold-control")
    assert shown.fate(op="sin") == ("kept", "sin")


def test_a_loop_hands_its_results_to_its_arguments(page):
    shown = page(models.write_onnx(LOOP))
    carried = {item["name"]: shown.nodes[item["origin"][0]]["name"] for item in shown.view() if "origin" in item}
    assert carried == {"going": "still", "old": "new", "x": "x"}
    assert shown.fate("new") == ("kept", "sub")


def test_values_and_shapes_differ(page):
    shown = page(
        models.write_onnx(
            "g (float[9] x) => (float[9] y) <float k = {0.1}> { a = Sub(k, x) y = Sub(a, w) }", w=floats(9)
        )
    )
    constants = [shown.operands(shown.find("a"))[0], shown.operands(shown.find("y"))[1]]
    assert [(item["type"], item.get("value")) for item in constants] == [("float32[]", "0.1"), ("float32[9]", None)]


def test_caffe_and_graphdef(page):
    assert page(models.write_caffe()).fate("relu") == ("kept", "relu")
    digits = page("model.pb")
    assert digits.fate("digits/conv1/convolution") == ("kept", "conv")
    assert all("fate" in item for item in digits.view() if item["role"] == "op")
    cut = page(models.write_graph(placeholder(), node("a", "Neg", "x"), node("y", "Relu", "a")), "--inputs", "a")
    assert (cut.fate("a"), cut.fate("y")) == (("pruned", "import"), ("kept", "relu"))


def test_the_functions_of_a_saved_model(page):
    import tensorflow as tf  # noqa: PLC0415

    def either(x):
        return tf.cond(x[0] > 0, lambda: tf.sin(x, name="f"), lambda: tf.identity(x, name="f"))

    function = tf.function(either, autograph=False).get_concrete_function(tf.TensorSpec([2], name="x"))
    tf.saved_model.save(tf.Module(), "saved", function)
    shown = page("saved")
    assert shown.fate("cond/f", region="then_branch") == ("kept", "sin")
    assert shown.fate("cond/f", region="else_branch") == ("removed", "import")


def test_keras_layers_whose_scopes_collide(page):
    import keras  # noqa: PLC0415

    layers = [keras.layers.Dense(3, name="a"), keras.layers.BatchNormalization(name="a_1"), keras.layers.Dropout(0.5)]
    keras.Sequential([keras.Input([4]), *layers, keras.layers.Activation("tanh", name="a_2")]).save("m.keras")
    shown = page("m.keras")
    assert shown.fate("a_1") == ("absorbed", "fold-affine", "dense")
    assert shown.fate(op="Dropout") == ("removed", "import")
    assert shown.fate("a_2") == ("kept", "tanh")


def test_the_branches_and_modules_of_a_pytorch_program(page):
    import torch  # noqa: PLC0415

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = torch.nn.Sequential(torch.nn.Tanh())

        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda y: y.sin() * 1, lambda y: y.cos() * 3, (self.stem(x),))

    torch.export.save(torch.export.export(Model(), (torch.ones(2),)), "m.pt2")
    shown = page("m.pt2")
    assert shown.find("tanh")["scope"] == ["stem", "0"]
    assert shown.fate("mul", region="then")[0] == "removed"
    assert shown.fate("mul", region="else") == ("kept", "mul")


def test_the_loop_of_a_tflite_file(page, irc_command):
    irc_command("compile", models.write_onnx(LOOP), "--target", "tflite", "-o", "m.tflite")
    shown = page("m.tflite")
    assert shown.fate(op="SUB", region="body") == ("kept", "sub")
    assert any(item["role"] == "argument" and "origin" in item for item in shown.view())


def test_functions_that_double_at_each_level_stay_small(page):
    def function(level):
        call = f"node_def {{ name: '%s' op: 'f{level + 1}' input: '%s' }}"
        calls = call % ("a", "x") + call % ("b", "a:output:0")
        ports = "input_arg { name: 'x' type: DT_FLOAT } output_arg { name: 'y' type: DT_FLOAT }"
        return f"function {{ signature {{ name: 'f{level}' {ports} }} {calls} ret {{ key: 'y' value: 'b:output:0' }} }}"

    library = f"library {{ {' '.join(map(function, range(70)))} }}"
    shown = page(models.write_graph(placeholder(), node("y", "f0", "x", rest=""), library))
    assert len(shown.nodes) < 25_000
    assert any(graph["isOmitted"] for graph in shown.graphs)


def test_gaps_are_marked_at_every_stage(page):
    shown = page(models.write_onnx("g (float[7, 7] x) => (float y) { r = Relu(x) y = Det(r) }"), target="numpy,mnn")
    marked = [(item["op"], item["gaps"][0][0]) for item in shown.nodes if "gaps" in item]
    assert marked == [("Det", "mnn"), ("det", "mnn"), ("det", "mnn")]
    shown = page(models.write_onnx(BRANCHES.replace("Sin(", "Nope(")))
    assert [item["op"] for item in shown.nodes if "gaps" in item] == ["Nope"]


def test_times_and_losses_go_to_their_nodes(page):
    rng = np.random.default_rng(0)
    text = "g (float[n, 64] x) => (float[n, 64] y) { [fine] a = MatMul(x, v)  b = Relu(a)  [coarse] y = MatMul(b, w) }"
    np.save("rows.npy", rng.normal(size=(40, 64)).astype(np.float32))
    model = models.write_onnx(text, v=floats(64, 64), w=floats(64, 64))
    shown = page(model, "--profile", "--quantize", "int8", "--calibrate", "rows.npy", target="tflite")
    for name in ("fine", "coarse"):
        measures = shown.find(name)["measures"]
        assert measures["flops"] == 2 * 64 * 64 and measures["seconds"] > 0 and 1e-3 < measures["error"] < 0.1
    assert dict(shown.data["summary"])["command"].endswith("--target tflite --quantize int8 --calibrate rows.npy")


@pytest.mark.parametrize(
    ("exact", "short"),
    [
        ("float32[broadcast(a, min(b, 512)), 3]", "float32[f(a, b), 3]"),
        ("int64[n + 1, max(a, 2)]", "int64[n + 1, max(a, 2)]"),
        ("bool[broadcast(a, b, c, d)]", "bool[f(a, b, c, ...)]"),
        ("float32[]", "float32[]"),
    ],
)
def test_long_sizes_are_cut_short(exact, short):
    assert short_type(exact) == short


@pytest.mark.parametrize(("count", "kind"), [(2, "kept"), (9, "unknown")])
def test_nodes_of_one_name(page, count, kind):
    chain = " ".join(f"[same] h{index + 1} = Sin(h{index})" for index in range(count))
    shown = page(models.write_onnx(f"g (float[2] h0) => (float[2] h{count}) {{ {chain} }}"))
    namesakes = [item for item in shown.view() if item["role"] == "op"]
    assert {(item["fate"]["kind"], "isAmbiguous" in item) for item in namesakes} == {(kind, kind == "kept")}


def test_the_time_of_a_layer_that_takes_several_statements(irc_command):
    model = models.write_onnx(
        "g (float[1, 2, 64] x) => (float[1, 3, 61] y) { [wave] y = Conv(x, w) }", w=floats(3, 2, 4)
    )
    table = irc_command("run", model, "--seed", "0", "--profile").stdout.partition("\n\n")[0]
    (row,) = (line for line in table.splitlines() if " conv" in line)
    assert "wave" in row
