"""What a release promises: what its manual shows stays, and its IR files open.

tests/promises/api.txt has a line for each thing, with its parameters, attributes or flags. Run this file as a script
to add what the manual has gained. Whatever leaves that list needs an upgrade step in the changelog.
"""

import importlib
import inspect
import re
from pathlib import Path

import attrs
import click
import numpy as np
import pytest

from irc import ir, runtime
from irc.cli.main import main
from irc.ir.text.printer import VERSION
from irc.transforms.base import PASSES

ROOT = Path(__file__).parents[1]
PROMISES = ROOT / "tests" / "promises"
PACKAGES = """irc irc.backends irc.frontends irc.frontends.caffe irc.frontends.onnx irc.frontends.pytorch
irc.frontends.tensorflow irc.frontends.tflite irc.ir irc.onnx_backend irc.runtime irc.testing irc.transforms"""
FOR_DEVELOPERS = ("architecture", "kernels")
# The manual shows these words, but for other things.
NAMESAKES = r"irc\.frontends\.\w+\.(load|supported_ops)|irc\.transforms\.order"


def code_of_the_manual():
    pages = [ROOT / "README.md", *(path for path in (ROOT / "docs").glob("*.md") if path.stem not in FOR_DEVELOPERS)]
    return " ".join(code for page in pages for code in re.findall(r"```.*?```|`.*?`", page.read_text(), re.DOTALL))


def parameters(function):
    """A parameter that may be given by position has that position in its name."""
    if not inspect.isfunction(inspect.unwrap(function)):
        return set()
    own = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [(at, p) for at, p in enumerate(own) if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return {p.name + f"@{at}" * (p.kind is p.POSITIONAL_OR_KEYWORD) for at, p in named}


def reference_members():
    """Each member in the first column of the reference's tables, as its owner's name and its own."""
    page = (ROOT / "docs" / "plugin-reference.md").read_text()
    for owner, section in re.findall(r"^## `(\w+)`\n(.*?)(?=^## |\Z)", page, re.DOTALL | re.MULTILINE):
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
            yield from ((owner, member) for member in re.findall(r"`(\w+)[(`]", cell))


def shown():
    """By the name of each thing that the manual shows, its parts."""
    code, found = code_of_the_manual(), {}
    words = set(re.findall(r"\w+", code))
    for package in map(importlib.import_module, PACKAGES.split()):
        for name in words.intersection(package.__all__):
            if not re.fullmatch(NAMESAKES, path := f"{package.__name__}.{name}"):
                found[path] = {part for part in parameters(getattr(package, name)) if part.partition("@")[0] in words}
    for owner, member in reference_members():
        found[f"irc.ir.{owner}.{member}"] = parameters(getattr(getattr(ir, owner), member))
    found["irc.ir.ops"] = {name for name in re.findall(r"\bops\.([A-Z]\w*)", code) if hasattr(ir.ops, name)}
    for kind, records in (("op", ir.registered_ops()), ("pass", PASSES)):
        for name, record in records.items():
            if record.__module__.startswith("irc."):
                is_exported = kind == "op" and getattr(ir.ops, record.__name__, None) is record
                fields = {field.name for field in attrs.fields(record) if field.repr and field.name in words}
                found[f"{kind} {name}"] = fields | ({record.__name__} if is_exported else set())
    context = click.Context(main)
    for name in main.list_commands(context):
        options = main.get_command(context, name).get_params(context)
        found[f"irc {name}"] = {flag for option in options for flag in option.opts if flag.startswith("-")}
        found[f"irc {name}"] -= {"--help"}
    return found


def promised():
    lines = (line.partition(":") for line in (PROMISES / "api.txt").read_text().splitlines())
    return {name: set(parts.split()) for name, _, parts in lines}


def test_nothing_promised_is_gone():
    today = shown()
    assert {name: parts for name, parts in promised().items() if name not in today or parts - today[name]} == {}


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_file_of_each_format_version_opens(version):
    module = ir.read(PROMISES / f"version{version}.ir")
    x = np.linspace(-1, 1, 20, dtype=np.float32).reshape(2, 10)
    expected = np.maximum(x @ np.arange(100).reshape(10, 10), 0) * 2**3
    np.testing.assert_allclose(runtime.run(module, {"in:0": x})["out:0"], expected, rtol=1e-5)
    assert module.metadata == {"note": "kept"}


def test_a_file_of_version_1_opens_with_weights_that_are_not_packed():
    x = np.linspace(-1, 1, 120, dtype=np.float32).reshape(3, 40)
    expected = x @ (np.arange(1200).reshape(40, 30) % 16 - 8) / 2 + np.arange(90).reshape(3, 30) / 4
    module = ir.read(PROMISES / "version1_narrow.ir")
    np.testing.assert_allclose(runtime.run(module, {"x": x})["y"], expected, atol=1e-5)


if __name__ == "__main__":
    before, now = promised(), shown()
    merged = {name: sorted(before.get(name, set()) | now.get(name, set())) for name in before | now}
    rows = sorted(f"{name}: {' '.join(parts)}" if parts else name for name, parts in merged.items())
    (PROMISES / "api.txt").write_text("".join(f"{row}\n" for row in rows))
