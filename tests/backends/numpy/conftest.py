import itertools
import sys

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


@pytest.fixture(params=["tiled", "whole"])
def start(request):
    """Gives a package's `Model`, with products cut for one kind of BLAS, and with threads for even the least work."""

    def model(package, threads):
        kernels = sys.modules[f"{package.__name__}.kernels"]
        kernels.has_small_products, kernels.blas_threads = lambda: request.param == "tiled", lambda: 1
        kernels.WORK_PER_THREAD = 1
        return package.Model(threads)

    return model
