import itertools

import pytest

import irc


@pytest.fixture
def build(tmp_path):
    """Compiles a module, or IR text, and gives the imported package with the text of its graph.py as `source`."""
    serial = itertools.count()

    def compile_(module, **options):
        module = irc.ir.parse(module) if isinstance(module, str) else module
        folder = irc.compile(module, out=tmp_path / f"model{next(serial)}", **options).out
        package = irc.load_package(folder)
        package.folder, package.source = folder, (folder / "graph.py").read_text("utf-8")
        return package

    return compile_
