"""The manual's examples run, and its lists are whole. test_plugins.py follows the tutorial."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import click
import numpy as np
import pytest

from docs.make_chart import chart
from docs.make_ops import page
from irc.cli.main import COMMANDS, main
from irc.ir import parse
from irc.tf_graph_tool.settings import TRANSFORMS
from irc.transforms.base import PASSES
from tests.support.manual import PAGES, ROOT, blocks, text
from tests.support.small_models import write_onnx

TARGETS = [f"target-{target}.md" for target in ("c", "onnx", "graphdef", "tflite", "mnn", "mace")]
BATCH = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)


def commands(name):
    """The arguments of each call of irc in a page's shell examples. A quoted one may span lines."""
    script = "\n".join(blocks(name, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^(?:python -m )?irc ((?:'[^']*'|[^\n'#])*)", script, re.MULTILINE)
    return [shlex.split(line) for line in lines]


def parameters(command):
    context = click.Context(main)
    found = main.get_command(context, command).get_params(context)
    return [parameter for parameter in found if "--help" not in parameter.opts]


@pytest.fixture
def irc(irc_command):
    """The program, in a folder with the files that the examples name."""
    shutil.copytree(ROOT / "examples" / "digits", "examples/digits")
    write_onnx("g (float[n, 3, h, w] x) => (float[n, 3, 1, 1] y) { y = GlobalAveragePool(x) }", "model.onnx")
    np.save("cat.npy", BATCH)
    return irc_command


@pytest.mark.parametrize("name", ["README.md", "command-line.md", "transform-graph.md", *TARGETS])
def test_commands_run(name, irc):
    assert commands(name)
    for arguments in commands(name):
        irc(*(word for word in arguments if word != "--verify"))  # it takes seconds, and has tests of its own
    for source in blocks(name, "python"):
        exec(source, variables := {"batch": BATCH})
        y = variables["y"] if "y" in variables else variables["outputs"]["y"]
        np.testing.assert_allclose(np.ravel(y.read() if name == "target-mnn.md" else y), [1.5, 5.5, 9.5])


@pytest.mark.parametrize("name", PAGES)
def test_commands_use_flags_that_exist(name):
    for command, *arguments in commands(name):
        known = {flag for parameter in parameters(command) for flag in parameter.opts}
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= known


def test_the_transcript_is_true(irc):
    (transcript,) = blocks("command-line.md", "console")
    command, _, output = transcript.partition("\n")
    assert irc(*command.split()[2:]).stdout == output


def test_the_readme_shows_real_code(irc):
    irc("compile", "model.pb")
    (sample,) = blocks("README.md", "py")
    assert textwrap.indent(sample, "    ") in Path("model_numpy/graph.py").read_text()

    irc("compile", "model.pb", "--target", "ir")
    (sample,) = blocks("README.md", "text")
    written = re.sub(r"%[\w/]+", "%", Path("model.ir").read_text())
    assert [line for line in re.sub(r"%\w+", "%", sample).splitlines() if line not in written] == []


@pytest.mark.parametrize("name", ["ir.md", "python-api.md"])
def test_python_examples_run(name, irc):
    assert blocks(name, "python")
    for source in blocks(name, "python"):
        exec(source, {})


def test_the_quantisation_page_runs(irc):
    for source in blocks("quantization.md", "python"):
        exec(source, {})
    runs = [irc(*(word for word in words if word != "--verify")) for words in commands("quantization.md")]
    (transcript,) = blocks("quantization.md", "text")
    labels = [line.split()[0] for line in runs[0].stdout.splitlines() if not line.startswith(" ")]
    assert labels == re.findall(r"^\w+", transcript, re.MULTILINE)[: len(labels)]


def test_ir_examples_parse():
    assert [len(parse(source).outputs) for source in blocks("ir.md", "text")] == [1, 1]


def test_the_op_reference_is_current():
    assert text("ops.md") == page(), "run make docs"


def test_the_chart_shows_the_table():
    assert (ROOT / "docs/performance.svg").read_text("utf-8") == chart(), "run make docs"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command):
    manual = text("command-line.md") + text("state.md") + text("transform-graph.md")
    options = [parameter for parameter in parameters(command) if isinstance(parameter, click.Option)]
    assert [flag for option in options for flag in option.opts if not re.search(rf"{flag}(?![a-z-])", manual)] == []


def test_every_pass_and_transform_is_documented():
    ours = [name for name, record in PASSES.items() if record.__module__.startswith("irc.")]
    assert [name for name in ours if not re.search(rf"`{name}[`(]", text("passes.md"))] == []
    assert [name for name in TRANSFORMS if f"`{name}`" not in text("transform-graph.md")] == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text(name)):
        target = PAGES[name].parent / (file or name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    assert [name for name in list(PAGES)[1:] if f"docs/{name}" not in text("README.md")] == []
