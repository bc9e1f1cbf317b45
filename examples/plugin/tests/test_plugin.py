import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from irc_example_plugin import FuseExponentials

import irc
from irc.testing import check_pass, check_unchanged

PRODUCT = "graph(%x: float32[n], %y: float32[n]) { %a = exp(%x) %b = exp(%y) %z = mul(%a, %b) return %z }"


def test_exponentials_fuse():
    check_pass(
        FuseExponentials, PRODUCT, "graph(%x: float32[n], %y: float32[n]) { %s = add(%x, %y) %z = exp(%s) return %z }"
    )


def test_an_exponential_that_is_needed_anyway_stays():
    check_unchanged(FuseExponentials, PRODUCT.replace("return %z", "return %z, %a"))


CENTRED = """graph(%x: float32[2, 3, 5]) {
    %a = transpose(%x, perm=[1, 2, 0])  %c = centre(%a, axis=1)  %y = transpose(%c, perm=[2, 0, 1])  return %y
}"""


def test_transposes_cancel_across_the_custom_op():
    check_pass("cancel-transposes", CENTRED, "graph(%x: float32[2, 3, 5]) { %y = centre(%x, axis=2) return %y }")


def test_inspect_counts_the_custom_op(tmp_path):
    (tmp_path / "centred.ir").write_text(CENTRED)
    command = [sys.executable, "-m", "irc", "inspect", "centred.ir", "--target", "onnx", "--json"]
    found = json.loads(subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout)
    assert found["cost"]["flops"] == 60


@pytest.fixture
def model(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "org.example" : 1]>
        audio (float[n] x) => (float[n] y) { y = org.example.Snake <alpha = 2.0> (x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "audio.onnx")
    return tmp_path / "audio.onnx"


@pytest.mark.parametrize("through_onnx", [False, True])
def test_the_custom_op_compiles(model, tmp_path, through_onnx):
    if through_onnx:
        model = irc.compile(model, "onnx", tmp_path / "standard.onnx").out
        assert {node.domain for node in onnx.load(model).graph.node} == {""}
    x = np.linspace(-2, 2, 9, dtype=np.float32)
    package = irc.load_package(irc.compile(model, out=tmp_path / "audio").out)
    np.testing.assert_allclose(package.run({"x": x})["y"], x + (1 - np.cos(4 * x)) / 4, atol=1e-6)


def test_the_command_line_finds_the_installed_plugin(model, tmp_path):
    subprocess.run([sys.executable, "-m", "irc", "compile", model, "--target", "census"], cwd=tmp_path, check=True)
    assert (tmp_path / "audio.txt").read_text() == "snake 1\n"


def test_the_tools_know_the_new_frontend_and_target(tmp_path):
    def irc_says(*arguments):
        command = [sys.executable, "-m", "irc", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    (tmp_path / "square.txt").write_text("polynomial 2 0 -1")
    np.save(tmp_path / "t.npy", np.float32([0, 1, 3]))
    assert "archive" in irc_says("inspect", "square.txt", "--target", "archive")
    checked = irc_says("compile", "square.txt", "--variable", "t", "--target", "archive", "--effort", "1", "--verify")
    assert "the source on numpy.polyval, against the result on the archive's interpreter" in checked
    irc_says("run", "square.irz", "--input", "t.npy")
    assert np.load(tmp_path / "square_outputs.npz")["y"].tolist() == [-1, 1, 17]
