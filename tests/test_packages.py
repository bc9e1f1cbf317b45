"""`load_package` gives the model that was compiled, here or in another process, or says why not."""

import copy
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import irc
from irc.cli.main import main
from tests.support.onnx.models import parse

FILES = ["__init__.py", "graph.py", "buffers.py", "kernels.py", "weights.py", "weights.json", "weights.bin"]
FEEDS = {"x": [[1.0] * 64]}


def compile_sum(folder, weight):
    """A package that gives 64 times the weight."""
    weights = np.full((64, 64), weight, np.float32)
    weights[:, 1] = 0
    model = parse("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=weights)
    folder.with_suffix(".onnx").write_bytes(model.SerializeToString())
    return irc.compile(folder.with_suffix(".onnx"), out=folder).out


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def python(script, folder):
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False)


DAMAGE = {
    "flipped": flip_a_bit,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_is_reported(tmp_path, damage):
    whole = compile_sum(tmp_path / "whole", 1)
    for index, file in enumerate(FILES):
        folder = shutil.copytree(whole, tmp_path / f"copy{index}")
        DAMAGE[damage](folder / file)
        with pytest.raises(irc.Error, match=file.partition(".")[0]):
            irc.load_package(folder)
        result = CliRunner().invoke(main, ["run", str(folder), "--seed", "0", "-o", str(tmp_path / "y.npz")])
        assert result.exit_code == 1
        assert "package" in result.stderr


def test_a_plain_import_checks_the_weights_and_compiling_mends_them(tmp_path):
    flip_a_bit(compile_sum(tmp_path / "model", 1) / "weights.bin")
    assert "damaged" in python("import model", tmp_path).stderr
    assert irc.load_package(compile_sum(tmp_path / "model", 1)).run(FEEDS)["y"][0, 0] == 64


def test_the_weights_of_another_model_are_refused(tmp_path):
    first, second = compile_sum(tmp_path / "a", 1), compile_sum(tmp_path / "b", 2)
    for file in ("weights.bin", "weights.json"):
        shutil.copy(second / file, first)
    with pytest.raises(irc.Error, match="another model"):
        irc.load_package(first)


def test_other_line_endings_are_no_damage(tmp_path):
    folder = compile_sum(tmp_path / "model", 1)
    for file in FILES[:-1]:
        (folder / file).write_bytes((folder / file).read_bytes().replace(b"\n", b"\r\n"))
    assert irc.load_package(folder).run(FEEDS)["y"][0, 0] == 64


def test_a_model_unpickles_as_itself_or_not_at_all(tmp_path):
    model = irc.load_package(compile_sum(tmp_path / "a", 1)).Model(threads=2)
    replaced = irc.load_package(compile_sum(tmp_path / "b", 2))
    compile_sum(tmp_path / "b", 3)
    script = f"""
import pickle, irc
irc.load_package("b")
model = pickle.loads({pickle.dumps(model)!r})
print(model.threads, model.run({FEEDS})["y"][0, 0])
print(pickle.loads({pickle.dumps(model.run)!r})({FEEDS})["y"][0, 0])
pickle.loads({pickle.dumps(replaced.run)!r})
"""
    done = python(script, tmp_path)
    assert done.stdout == "2 64.0\n64.0\n"
    assert "no longer holds the model" in done.stderr
    assert copy.deepcopy(replaced.Model()).run(FEEDS)["y"][0, 0] == 128
