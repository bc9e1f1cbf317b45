"""Files and flags as people really have them give what clean ones do."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import irc
from tests.support import small_models as models
from tests.support.onnx.models import floats, onnx_runtime, parse

X = floats(2, 4)


def compiled(irc_command, *arguments):
    return irc.load_package(json.loads(irc_command("compile", *arguments, "--json").stdout)["out"])


@pytest.mark.parametrize("name", ["M.ONNX", "a.pb", "b.prototxt", "c", "mein Modell (2)/模型 é.onnx", "1-class.onnx"])
def test_any_file_name(irc_command, name):
    expected = onnx_runtime(models.write_onnx(), {"x": X})["y"]
    Path(name).parent.mkdir(exist_ok=True)
    os.rename("m.onnx", name)
    (call,) = [line for line in irc_command("compile", name).stdout.splitlines() if line.startswith("call")]
    scope = {"x": X}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        exec(call.removeprefix("call").strip().replace("...", "x"), scope)
    np.testing.assert_allclose(scope["outputs"]["y"], expected, rtol=1e-5)


def test_a_saved_model_by_its_file(irc_command):
    folder = models.write_saved_model("my model é")
    y = compiled(irc_command, Path(folder, "saved_model.pb")).run({"x": X})["y"]
    np.testing.assert_allclose(y, np.tanh(np.maximum(X @ floats(4, 3), 0)), rtol=1e-5)


def test_a_checkpoint_by_any_of_its_names(irc_command):
    prefix = models.write_checkpoint()
    for path in (prefix, f"{prefix}.meta", f"{prefix}.index", f"{prefix}.data-00000-of-00001", "run"):
        np.testing.assert_allclose(compiled(irc_command, path).run({"x": X})["y"], X @ floats(4, 3), rtol=1e-5)
        assert "y: float32[batch, 3]" in irc_command("inspect", path, "--target", "ir").stdout


@pytest.mark.parametrize("name", ["m.pbtxt", "net.prototxt", "m.ir"])
def test_text_with_crlf_a_bom_and_comments(irc_command, name):
    models.write_graph(models.placeholder(), models.node("y", "Relu", "x")), models.write_caffe()
    irc.compile("m.pbtxt", "ir", "m.ir")
    irc_command("compile", name, "--target", "ir", "-o", "clean.ir")
    text = "# Größe: <b>\n\n" + Path(name).read_text().replace("\n", "  # a remark\n")
    Path(name).write_text(text, "utf-8-sig", newline="\r\n")
    irc_command("compile", name, "--target", "ir", "-o", "saved.ir")
    assert Path("saved.ir").read_text().replace("saved.ir", "clean.ir") == Path("clean.ir").read_text()


def test_spaces_in_flags(irc_command):
    model = compiled(irc_command, models.write_onnx(), "--outputs", "a, y", "--input-shape", " x = 2 x 4")
    assert model.Model.outputs == {"a": ("float32", (2, 3)), "y": ("float32", (2, 3))}


NAMES = ['say "hi" \'\'\'"""', "two\nlines\\", "</script><img src=x onerror=alert(1)>", "lambda", "größe 値", "\x1b[2J"]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(irc_command, name):
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { y = Neg(x) }")
    (node,) = model.graph.node
    node.name = model.graph.input[0].name = node.input[0] = name
    model.graph.output[0].name = node.output[0] = name * 2
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert "\x1b" not in irc_command("compile", "m.onnx", "--target", "ir").stdout
    for source in ("m.onnx", "m.ir"):
        np.testing.assert_equal(compiled(irc_command, source).run({name: X}), {name * 2: -X})
    np.save("x.npy", X)
    irc_command("run", "m.onnx", "--input", "x.npy", "--profile")
    np.testing.assert_equal(dict(np.load("m_outputs.npz")), {name * 2: -X})


@pytest.mark.parametrize(
    "arguments",
    [
        ["compile", "m.onnx", "--target", "onnx", "-o", "link.onnx"],
        ["compile", "net.prototxt", "--target", "ir", "-o", "net.caffemodel"],
        ["inspect", "m.onnx", "--html", "m.onnx"],
        ["run", "m.onnx", "--input", "x.npz", "-o", "x.npz"],
        ["run", "m.onnx", "--input", "x.npz", "-o", "m.onnx"],
    ],
    ids=" ".join,
)
def test_no_command_overwrites_what_it_reads(irc_command, arguments):
    os.link(models.write_onnx(), "link.onnx"), models.write_caffe()
    np.savez("x.npz", x=X)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would replace" in irc_command(*arguments, status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
