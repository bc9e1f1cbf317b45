"""No flag that writes may cost the user a file."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.backends import Backend, base, define_backend
from tests.support import small_models as models

WRITERS = {
    "compile": ["compile", "m.onnx", "--target", "onnx", "-o"],
    "name map": ["compile", "m.onnx", "--obfuscate", "--name-map"],
    "run": ["run", "m.onnx", "--seed", "0", "-o"],
    "inspect": ["inspect", "m.onnx", "--target", "ir", "--html"],
    "transform": ["transform-graph", "--in_graph=model.pb", "--transforms=fold_constants", "--out_graph"],
}


@pytest.fixture(params=WRITERS)
def write_to(request, irc_command):
    models.write_onnx()
    return lambda *arguments, **keywords: irc_command(*WRITERS[request.param], *arguments, **keywords)


def test_a_plugin_is_kept(write_to):
    Path("mine.py").write_text("# mine")
    assert "would replace" in write_to("mine.py", "--plugin", "mine.py", status=1).stderr
    assert Path("mine.py").read_text() == "# mine"


def test_a_plugin_named_as_a_module_is_kept_with_what_it_imports(irc_command, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("kept_plugin.py").write_text("import kept_helper")
    Path("kept_helper.py").write_text("# mine")
    for file in ("kept_plugin.py", "kept_helper.py"):
        flags = "--plugin", "kept_plugin", "--target", "ir", "-o", file
        assert "would replace" in irc_command("compile", "model.pb", *flags, status=1).stderr


def test_part_of_a_package_is_kept(write_to):
    irc.compile("m.onnx", out="p")
    assert "part of the compiled model" in write_to("p/weights.bin", status=1).stderr
    irc.load_package("p")


def test_a_pipe_is_kept(write_to):
    os.mkfifo("pipe")
    assert "a pipe" in write_to("pipe", status=1).stderr
    assert Path("pipe").is_fifo()


def test_a_link_is_written_through_and_permissions_stay(write_to):
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    write_to("link")
    assert Path("link").is_symlink()
    assert Path("private").stat().st_size
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600


@pytest.mark.parametrize("out", ["loop", "a" * 300, "model.pb/below"], ids=["loop", "long", "below a file"])
def test_an_impossible_path_is_named(write_to, out):
    Path("loop").symlink_to("loop")
    assert "cannot write" in write_to(out, status=1).stderr


@pytest.mark.parametrize("flags", [["--target", "onnx", "-o", "x.npy"], ["--obfuscate", "--name-map", "x.npy"]])
def test_input_data_is_kept(irc_command, flags):
    np.save("x.npy", np.ones((1, 16, 16, 1), np.float32))
    assert "replace x.npy" in irc_command("compile", "model.pb", "--verify", "--input=x.npy", *flags, status=1).stderr


def test_the_weights_of_ir_text_are_kept(irc_command):
    irc.compile("model.pb", "ir", "m.ir", level=0)
    assert "would replace" in irc_command("compile", "m.ir", "--target", "onnx", "-o", "m.ir.weights", status=1).stderr
    flags = "--target", "ir", "-o", "n.ir", "--obfuscate", "--name-map", "n.ir.weights"
    assert "part of the result" in irc_command("compile", "m.ir", *flags, status=1).stderr


def test_a_result_in_two_files_is_not_parted_by_a_link(irc_command):
    Path("link.ir").symlink_to("elsewhere/m.ir")
    assert "is a link" in irc_command("compile", "model.pb", "--target", "ir", "-o", "link.ir", status=1).stderr


def test_a_link_to_a_folder_is_written_through(irc_command):
    Path("link").symlink_to("served")
    for _ in range(2):
        irc_command("compile", models.write_onnx(), "-o", "link")
    assert Path("link").is_symlink()
    irc.load_package("served")


@pytest.fixture
def compile_sources(irc_command, monkeypatch):
    """Compiles to the folder `out`, for a target whose users build in it."""
    monkeypatch.setattr(base, "_BACKENDS", dict(base._BACKENDS))

    @define_backend("sources")
    class Sources(Backend):
        disposable = ("build", "run")

        def write(self, module, path):
            (path / "kernels").mkdir(parents=True)
            (path / "kernels" / "add.c").write_text("int x;\n")

    def compile_(status=0):
        return irc_command("compile", "m.onnx", "--target", "sources", "-o", "out", status=status).stderr

    models.write_onnx()
    compile_()
    return compile_


def create(name):
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("mine")


@pytest.mark.parametrize("name", ["kernels/Makefile", "kernels/run", "kernels/add.c", "runner"])
def test_the_users_work_in_a_folder_is_kept(compile_sources, name):
    create(name)
    assert name in compile_sources(status=1)
    assert Path("out", name).read_text() == "mine"


def test_build_products_and_line_endings_are_not_work(compile_sources):
    for name in ("build/add.o", "run", "kernels/__pycache__/a.pyc"):
        create(name)
    Path("out/kernels/add.c").write_bytes(b"int x;\r\n")
    compile_sources()
    assert sorted(os.listdir("out")) == [".irc-files.json", "kernels"]


def test_a_file_added_while_compiling_is_kept(irc_command):
    with pytest.raises(irc.Error, match="did not write"):
        irc.compile(models.write_onnx(), out="out", observers=[lambda run: create("notes")])


def test_a_package_of_the_first_release_is_replaced(irc_command):
    irc.compile(models.write_onnx(), out="out")
    Path("out/.irc-files.json").write_text(json.dumps(os.listdir("out")))
    irc_command("compile", "m.onnx", "-o", "out")


@pytest.mark.parametrize("name", ["onnx m_compiled.onnx", "graphdef m.pb", "tflite m.tflite", "mnn m.mnn"])
def test_a_default_name_replaces_only_an_earlier_result(irc_command, name):
    target, out = name.split()
    command = "compile", models.write_onnx(), "--target", target
    Path(out).write_bytes(theirs := Path("model.pb").read_bytes())
    assert "irc did not write" in irc_command(*command, status=1).stderr
    assert Path(out).read_bytes() == theirs
    irc_command(*command, "-o", out)
    irc_command(*command)
