import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import irc
from examples.digits.handwriting import sample
from irc.backends.numpy import package


def report(irc_command, *flags):
    return json.loads(irc_command("compile", *flags, "--json").stdout)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_the_example_matches_tensorflow_and_reads_digits(irc_command, level):
    tf = pytest.importorskip("tensorflow").compat.v1
    images, digits = sample(200, seed=3)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(Path("model.pb").read_bytes()), name="")
        expected = session.run("probabilities:0", {"image:0": images})
    irc_command("compile", "model.pb", "--target", "numpy", level)
    probabilities = irc.load_package("model_numpy").run({"image": images})["probabilities"]
    np.testing.assert_allclose(probabilities, expected, rtol=1e-4, atol=1e-6)
    assert (probabilities.argmax(1) == digits).mean() > 0.97


def test_a_frozen_graph_needs_no_heavy_import(irc_command):
    script = "import irc, sys; irc.compile('model.pb'); print({'tensorflow', 'onnx', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_report(irc_command):
    found = report(irc_command, "model.pb")
    port = {"source_name": "image", "name": "image", "dtype": "float32", "shape": ["batch", 16, 16, 1]}
    port |= {"source_dtype": None, "scale": None, "zero_point": None, "source_axes": None}
    assert (found["out"], found["target"], found["inputs"]) == ("model_numpy", "numpy", [port])
    assert found["ops_after"] == 7 < found["ops_before"]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("2,16,16,1", [2, 16, 16, 1]),
        ("2, 16, 16, 1", [2, 16, 16, 1]),
        ("2x16x16x1", [2, 16, 16, 1]),
        ("(2, 16, 16, 1)", [2, 16, 16, 1]),
        ("Nx16x16x1", ["N", 16, 16, 1]),
        ("max_boxes,16,16,1", ["max_boxes", 16, 16, 1]),
        ("idx1,16,16,1", ["idx1", 16, 16, 1]),
    ],
)
def test_shapes_as_people_type_them(irc_command, text, shape):
    assert report(irc_command, "model.pb", "--input-shape", f"image={text}")["inputs"][0]["shape"] == shape


def test_ir_text_compiles_again(irc_command):
    irc_command("compile", "model.pb", "--target", "ir")
    assert Path("model.ir.weights").exists()
    irc_command("compile", "model.pb", "-o", "direct")
    again = report(irc_command, "model.ir", "-o", "again", "--input-shape", "image=10,16,16,1")
    assert again["outputs"][0]["shape"] == [10, 10]
    feeds = {"image": sample(10, seed=0)[0]}
    np.testing.assert_equal(irc.load_package("again").run(feeds), irc.load_package("direct").run(feeds))
    assert report(irc_command, "model.ir", "--target", "ir")["out"] == "model_compiled.ir"


def test_tracing_goes_to_standard_error(irc_command):
    flags = "--print-pipeline", "--print-after", "fold-affine", "--time-passes", "--disable-pass", "cse", "--json"
    result = irc_command("compile", "model.pb", *flags)
    assert json.loads(result.stdout)
    for expected in ("simplify, repeated until nothing changes:", "# after fold-affine\nirc 1\n", "changes"):
        assert expected in result.stderr
    assert "cse" not in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "nunpy"], "did you mean 'numpy'"),
        (["--outputs", "probabilitees"], "did you mean 'probabilities'"),
        (["--disable-pass", "prun"], "did you mean 'prune'"),
        (["--print-after", "prun"], "did you mean 'prune'"),
        (["--opset", "17"], "the numpy target has no option --opset"),
        (["--plugin", "absent.py"], "plugin 'absent.py' failed to load"),
        (["--target", "ir", "-o", "model.pb"], "would replace model.pb"),
        (["-o", "."], "would replace model.pb"),
    ],
)
def test_requests_that_cannot_be_served(irc_command, flags, message):
    assert message in irc_command("compile", "model.pb", *flags, status=1).stderr


def test_wrong_usage(irc_command):
    assert "NAME=1,224,224,3" in irc_command("compile", "model.pb", "--input-shape", "1,2", status=2).stderr
    assert "did you mean 'compile'" in irc_command("compil", status=2).stderr


def test_a_folder_with_other_files_is_never_replaced(irc_command):
    irc_command("compile", "model.pb")
    irc_command("compile", "model.pb")
    Path("model_numpy/notes.txt").write_text("mine")
    assert "'notes.txt', which irc did not write" in irc_command("compile", "model.pb", status=1).stderr
    assert Path("model_numpy/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_result(irc_command, monkeypatch, failure):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def fail(*arguments):
        raise failure

    irc_command("compile", "model.pb")
    before = snapshot()
    monkeypatch.setattr(package, "write_weights", fail)
    with pytest.raises((irc.Error, KeyboardInterrupt)):
        irc.compile("model.pb", level=0)
    assert snapshot() == before
