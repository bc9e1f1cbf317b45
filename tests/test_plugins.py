"""Plugins register for the whole process, so each test here runs its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def irc_opt(folder, plugin, *flags):
    (folder / "mine.py").write_text(plugin)
    command = [sys.executable, "-m", "irc", "opt", "-", "--plugin", "mine.py", *flags]
    text = "graph(%x: float32[2]) { %y = cosh(%x) return %y }"
    return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)


def follow(page, folder):
    """Writes the files of a page of the manual, runs its commands, and gives what they print."""
    text = (ROOT / "docs" / page).read_text()
    for name, source in re.findall(r"`(\w+\.py)`[^`]*:\n\n```python\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(source)
    script = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=environment, text=True)


def test_the_custom_op(tmp_path):
    output = follow("custom-op.md", tmp_path)
    assert "4 passed" in output
    assert "against the result on ONNX Runtime" in output
    assert re.search(r"^ok +y: max error 0$", output, re.MULTILINE)


def test_the_tutorial(tmp_path):
    output = follow("plugins.md", tmp_path)
    assert "2 passed" in output
    subprocess.run([sys.executable, "reciprocals.py"], cwd=tmp_path, check=True)
    assert output.endswith('graph(%x: float32[4]) {\n  return %x as "y"\n}\n')


def test_a_rule_joins_one_of_our_passes_and_a_pass_takes_options(tmp_path):
    plugin = """
from irc.ir import ops
from irc.transforms import Pass, define_pass, find_pass

@find_pass("canonicalize").rule(ops.Cosh)
def by_exponentials(node, b):
    (x,) = node.operands
    return b.mul(b.add(b.emit(ops.Exp(), x), b.emit(ops.Exp(), b.emit(ops.Neg(), x))), 0.5)

@define_pass("stamp")
class Stamp(Pass):
    automatic = False
    number: int = 0

    def run(self, module, analyses):
        module.metadata["stamp"] = str(self.number + 1)
        return True
"""
    output = irc_opt(tmp_path, plugin, "--passes", "default, stamp(number=41)").stdout
    assert 'meta "stamp" = "42"' in output
    assert "exp(" in output
    assert "cosh" not in output


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("import absent_module", "error: plugin 'mine.py' failed to load: ModuleNotFoundError"),
        (
            "from irc.transforms import Pass, define_pass\n"
            "@define_pass('vandal')\n"
            "class Vandal(Pass):\n"
            "    def run(self, module, analyses):\n"
            "        next(iter(module.body)).set_operands([])\n"
            "        return True",
            "error: pass 'vandal' (from mine) left invalid IR: cosh: takes 1 operands, not 0",
        ),
    ],
)
def test_a_broken_plugin_is_named(tmp_path, plugin, message):
    result = irc_opt(tmp_path, plugin)
    assert (result.returncode, result.stderr.startswith(message)) == (1, True), result.stderr
