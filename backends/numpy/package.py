"""Writes the files of a generated package."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from irc.backends.numpy import emitters  # noqa: F401  (they register themselves)
from irc.backends.numpy.builder import NumpyBuilder
from irc.backends.numpy.bundle import bundle
from irc.backends.numpy.distribution import distribution_files
from irc.backends.numpy.modules import program_modules, source
from irc.backends.numpy.printer import Package, Printer
from irc.backends.numpy.state import state_lines, table_lines
from irc.backends.numpy.syntax import INDENT, literal, wrap
from irc.backends.numpy.weights import write_weights
from irc.backends.program.builder import Weights
from irc.backends.program.memory import FOREVER
from irc.backends.program.stages import finish
from irc.backends.program.state import LoweredModule, lower_state
from irc.backends.program.views import Recipe
from irc.ir import Module, SequenceType, Value
from irc.runtime.interpreter import declared_shape
from irc.runtime.numpy.executor import Executor, open_weights
from irc.runtime.numpy.state import StatefulExecutor

_INIT = '''\
"""A model compiled by irc. It needs only NumPy.

    outputs = run({{name: array, ...}})

`Model.inputs` and `Model.outputs` give the names, dtypes and shapes. graph.py holds the computation.
"""

from . import kernels as k
{imports}

__all__ = ["Model", "run"]


class Model({base}):
{attributes}


{run}
'''
_STATEFUL_RUN = '''\
def run(inputs):
    """One run from the first state. To keep the state between runs, make a `Model`."""
    return Model().run(inputs)'''
_IMPORTS = """\
from .buffers import buffers
from .graph import forward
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
    platform: str = "any"
    """The tag of its wheel."""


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
    p, package, lowered = NumpyBuilder(reassociate=reassociate), Package(), lower_state(module)
    printer = select(p, lowered.module, package)
    modules = program_modules(lowered.module, printer)
    write_package(lowered, Contents(modules, derivation_lines(printer, INDENT)), package, p.weights, folder)


def write_package(lowered: LoweredModule, contents: Contents, package: Package, weights: Weights, folder: Path) -> None:
    init = _INIT.format(
        imports=contents.imports,
        base=package.function(StatefulExecutor if lowered.states else Executor),
        attributes="\n".join(_model_attributes(lowered, contents, package, weights)),
        run=_STATEFUL_RUN if lowered.states else "run = Model().run",
    )
    files = {**contents.modules, "__init__.py": init, "kernels.py": bundle([*package.kernels, open_weights])}
    folder.mkdir()
    opening = f"{INDENT}w = k.open_weights(__file__, checksum={write_weights(package.stored, folder):#010x})"
    lines = [f"def load_weights({contents.parameter}):", opening, *contents.loading, f"{INDENT}return w"]
    files["weights.py"] = source('"""Maps weights.bin, and expands what it holds in a smaller form."""', lines)
    files |= distribution_files(lowered, zlib.crc32("".join(files.values()).encode()), contents.platform)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8", newline="\n")


def _model_attributes(lowered: LoweredModule, contents: Contents, package: Package, weights: Weights) -> list[str]:
    def ports(name: str, values: Mapping[str, Value]) -> list[str]:
        return table_lines(name, {key: (x.dtype.numpy.name, declared_shape(x.type)) for key, x in values.items()})

    def defaults(attribute: str, names: Collection[str]) -> list[str]:
        items = []
        for name, array in lowered.module.defaults.items():
            if name in names:
                buffer = weights.add(("default", name), name, inputs[name].dtype, None, np.asarray(array)).buffer
                package.stored[buffer] = None
                items.append(f"{literal(name)}: _weights.{buffer.name}")
        return wrap(INDENT, f"{attribute} = {{", items, "}") if items else []

    inputs = lowered.module.inputs
    lines = [*ports("inputs", lowered.inputs), *ports("outputs", lowered.outputs)]
    lines += state_lines(lowered, package) if lowered.states else []
    lines += [f"{INDENT}_weights = load_weights({contents.parameter})"]
    if sequences := tuple(name for name, value in inputs.items() if isinstance(value.type, SequenceType)):
        lines.append(f"{INDENT}_sequences = {literal(sequences)}")
    lines += [*defaults("_defaults", lowered.inputs), *defaults("_first_values", {x.name for x in lowered.states})]
    return [*lines, f"{INDENT}_buffers = buffers", f"{INDENT}_forward = forward"]
