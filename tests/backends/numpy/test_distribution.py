"""A generated package as pip and a type checker meet it. .ci/wheel-check installs one in an empty environment."""

import os
import platform
import subprocess
import sys
import zipfile

import pytest

import irc
from irc.ir import parse

MODEL = """graph(%x as "in\\n```x": float32[batch, 2], %scale: float32[] = float32[] 2, %sum: float32[] = float32[] 0) {
  %y = mul(%x, %scale)
  %sum_next = add(%sum, %scale)
  return %y, %sum_next
}"""


def python(*arguments, cwd, path=""):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | {"PYTHONPATH": str(path)}, capture_output=True, text=True)


@pytest.mark.parametrize(("native", "tag"), [(False, "any"), (True, f"linux_{platform.machine()}")])
def test_a_renamed_package_makes_a_wheel_that_runs(native, tag, tmp_path):
    folder = irc.compile(parse(MODEL), out=tmp_path / "first", native=native).out.rename(tmp_path / "my-net")
    built = python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", folder, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob(f"my_net-1+*-py3-none-{tag}.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    metadata = next(tmp_path.glob("site/*/METADATA")).read_text()
    assert [line for line in metadata.splitlines() if "Requires-Dist" in line] == ["Requires-Dist: numpy>=1.26"]
    code = "import my_net; print(my_net.run({'in\\n```x': [[1, 2]]})['y'].tolist())"
    assert python("-Werror", "-c", code, cwd=tmp_path / "site").stdout == "[[2.0, 4.0]]\n"
    irc.compile(parse(MODEL), out=folder)  # what the build left there is no work of the user's


def test_the_readme_shows_the_signature(tmp_path):
    readme = (irc.compile(parse(MODEL), out=tmp_path / "net", state="auto").out / "README.md").read_text()
    assert '"in\\n```x": ...,  # float32[batch, 2]\n    "scale": ...,  # float32[], optional\n})' in readme
    assert '{\n    "y": ...,  # float32[batch, 2]\n}' in readme
    assert "keeps 1 state between runs" in readme


def test_a_type_checker_knows_the_outputs(tmp_path):
    irc.compile(parse(MODEL), out=tmp_path / "site" / "net", state="auto")
    (tmp_path / "use.py").write_text(
        "import net\nmodel = net.Model(2)\nmodel.reset()\nreveal_type(model.run({})['y'].dtype)\nnet.run({})['z']\n"
    )
    revealed, fault, _ = python("-m", "mypy", "--strict", "use.py", cwd=tmp_path, path="site").stdout.splitlines()
    assert "32" in revealed.partition("Revealed type")[2]
    assert 'has no key "z"' in fault
