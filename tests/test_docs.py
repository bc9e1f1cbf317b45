import re
import shutil
from pathlib import Path

import pytest

from docs.make_ops import page
from irc.ir import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)


def test_the_op_reference_is_current():
    assert (ROOT / "docs" / "ops.md").read_text() == page(), "run make docs"


@pytest.mark.parametrize("name", ["ir.md", "python-api.md"])
def test_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "digits" / "model.pb", tmp_path)
    assert blocks(name, "python")
    for source in blocks(name, "python"):
        exec(source, {})


def test_ir_examples_parse():
    assert [len(parse(text).outputs) for text in blocks("ir.md", "text")] == [1, 1]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]*)?\)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in PAGES[1:] if f"docs/{path.name}" not in readme] == []
