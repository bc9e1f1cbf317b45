"""Writes the files of a generated package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from irc.backends.numpy import emitters  # noqa: F401  (they register themselves)
from irc.backends.numpy.builder import NumpyBuilder
from irc.backends.numpy.bundle import bundle
from irc.backends.numpy.modules import program_modules, source
from irc.backends.numpy.printer import Package, Printer
from irc.backends.numpy.syntax import INDENT, literal, wrap
from irc.backends.numpy.weights import write_weights
from irc.backends.program.builder import Weights
from irc.backends.program.memory import FOREVER
from irc.backends.program.stages import finish
from irc.backends.program.views import Recipe
from irc.ir import Module, SequenceType, Value
from irc.runtime.interpreter import declared_shape
from irc.runtime.numpy.executor import Executor, open_weights

_INIT = '''\
"""A model compiled by irc. It needs only NumPy.

    outputs = run({{name: array, ...}})

`Model.inputs` and `Model.outputs` give the names, dtypes and shapes. graph.py holds the computation.
"""

{imports}

__all__ = ["Model", "run"]


class Model(Executor):
{attributes}


run = Model().run
'''
_IMPORTS = """\
from .buffers import buffers
from .graph import forward
from .kernels import Executor
from .weights import load_weights"""


@attrs.frozen
class Contents:
    """What sets one kind of package apart from another."""

    modules: Mapping[str, str]
    loading: Sequence[str]
    """The lines of `load_weights` that follow the mapping of the file."""
    imports: str = _IMPORTS
    parameter: str = ""
    """What `load_weights` takes."""


def select(p: NumpyBuilder, module: Module, package: Package) -> Printer:
    """The printer of the module's program. What a run returns gets no slot, since later runs must leave it alone."""
    return Printer(finish(p.build(module), lambda buffer, life: life.end(buffer) < FOREVER), package)


def derivation_lines(printer: Printer, indent: str) -> list[str]:
    lines = []
    for buffer in printer.derived:
        assert isinstance(buffer.source, Recipe)
        function, arguments = printer.derivation(buffer.source)
        lines += wrap(indent, f"w.{buffer.name} = {function}(", arguments, ")")
    return lines


def write_plain_package(module: Module, folder: Path, reassociate: bool) -> None:
    p, package = NumpyBuilder(reassociate=reassociate), Package()
    printer = select(p, module, package)
    modules = program_modules(module, printer)
    write_package(module, Contents(modules, derivation_lines(printer, INDENT)), package, p.weights, folder)


def write_package(module: Module, contents: Contents, package: Package, weights: Weights, folder: Path) -> None:
    attributes = _model_attributes(module, contents, package, weights)
    files = {
        **contents.modules,
        "__init__.py": _INIT.format(imports=contents.imports, attributes="\n".join(attributes)),
    }
    files["kernels.py"] = bundle([*package.kernels, Executor, open_weights])
    folder.mkdir()
    opening = f"{INDENT}w = k.open_weights(__file__, checksum={write_weights(package.stored, folder):#010x})"
    lines = [f"def load_weights({contents.parameter}):", opening, *contents.loading, f"{INDENT}return w"]
    files["weights.py"] = source('"""Maps weights.bin, and expands what it holds in a smaller form."""', lines)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8", newline="\n")


def _model_attributes(module: Module, contents: Contents, package: Package, weights: Weights) -> list[str]:
    def table(name: str, values: Mapping[str, Value]) -> list[str]:
        rows = [(key, (value.dtype.numpy.name, declared_shape(value.type))) for key, value in values.items()]
        return wrap(INDENT, f"{name} = {{", [f"{literal(key)}: {literal(row)}" for key, row in rows], "}")

    lines = [*table("inputs", module.inputs), *table("outputs", module.outputs)]
    lines += [f"{INDENT}_weights = load_weights({contents.parameter})"]
    if sequences := tuple(name for name, value in module.inputs.items() if isinstance(value.type, SequenceType)):
        lines.append(f"{INDENT}_sequences = {literal(sequences)}")
    defaults = []
    for name, array in module.defaults.items():
        buffer = weights.add(("default", name), name, module.inputs[name].dtype, None, np.asarray(array)).buffer
        package.stored[buffer] = None
        defaults.append(f"{literal(name)}: _weights.{buffer.name}")
    lines += wrap(INDENT, "_defaults = {", defaults, "}") if defaults else []
    return [*lines, f"{INDENT}_buffers = buffers", f"{INDENT}_forward = forward"]
