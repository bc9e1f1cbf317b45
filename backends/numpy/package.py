"""Writes the files of a generated package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from irc.backends.numpy.bundle import bundle
from irc.backends.numpy.printer import INDENT, Printer, literal, wrap
from irc.backends.numpy.schedule import Argument, Call, Schedule, Step, Variable, variables_in
from irc.backends.numpy.weights import write_weights
from irc.ir import Module, SequenceType, Value
from irc.runtime.interpreter import declared_shape
from irc.runtime.numpy.executor import Executor, open_weights

# Python compiles one long function in far more memory than the same lines in several modules.
_STEPS_PER_MODULE = 2000

_INIT = '''\
"""A model compiled by irc. It needs only NumPy.

    outputs = run({{name: array, ...}})

`Model.inputs` and `Model.outputs` give the names, dtypes and shapes. graph.py holds the computation.
"""

from .buffers import buffers
from .graph import forward
from .kernels import Executor
from .weights import load_weights

__all__ = ["Model", "run"]


class Model(Executor):
{attributes}


run = Model().run
'''
_GRAPH_DOC = (
    '"""The computation. `w` holds the weights, and `b` the buffers that are reused within and between runs."""'
)


def write_package(module: Module, schedule: Schedule, printer: Printer, folder: Path) -> None:
    files = _graph_modules(module, schedule, printer)
    files["buffers.py"] = _buffers_module(schedule, printer)
    files["__init__.py"] = _INIT.format(attributes="\n".join(_model_attributes(module, schedule, printer)))
    derivations = _derivation_lines(printer)  # first, since they add kernels and weights
    files["kernels.py"] = bundle([*printer.kernels, Executor, open_weights])
    folder.mkdir()
    files["weights.py"] = _weights_module(derivations, write_weights(printer.weight_names, folder))
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8", newline="\n")


def _source(docstring: str, lines: Sequence[str], imports: Sequence[str] = ()) -> str:
    code = [line for line in lines if not line.lstrip().startswith("#")]
    sections = [docstring]
    if any("np." in line for line in code):
        sections.append("import numpy as np")
    if local := [*(["from . import kernels as k"] if any("k." in line for line in code) else []), *imports]:
        sections.append("\n".join(local))
    return "\n\n".join(sections) + "\n\n\n" + "\n".join(lines) + "\n"


def _model_attributes(module: Module, schedule: Schedule, printer: Printer) -> list[str]:
    def table(name: str, values: Mapping[str, Value]) -> list[str]:
        rows = [(key, (value.dtype.numpy.name, declared_shape(value.type))) for key, value in values.items()]
        return wrap(INDENT, f"{name} = {{", [f"{literal(key)}: {literal(row)}" for key, row in rows], "}")

    lines = [*table("inputs", module.inputs), *table("outputs", module.outputs)]
    lines += [f"{INDENT}_weights = load_weights()"]
    if sequences := tuple(name for name, value in module.inputs.items() if isinstance(value.type, SequenceType)):
        lines.append(f"{INDENT}_sequences = {literal(sequences)}")
    if defaults := [
        f"{literal(name)}: _weights.{printer.weight_name(weight)}" for name, weight in schedule.defaults.items()
    ]:
        lines += wrap(INDENT, "_defaults = {", defaults, "}")
    return [*lines, f"{INDENT}_buffers = buffers", f"{INDENT}_forward = forward"]


def _derivation_lines(printer: Printer) -> list[str]:
    lines = []
    for derived, name in printer.derived_names.items():
        function, arguments = printer.derivation(derived)
        lines += wrap(INDENT, f"w.{name} = {function}(", arguments, ")")
    return lines


def _weights_module(derivations: Sequence[str], checksum: int) -> str:
    lines = ["def load_weights():", f"{INDENT}w = k.open_weights(__file__, checksum={checksum:#010x})", *derivations]
    return _source(
        '"""Maps weights.bin, and expands what it holds in a smaller form."""', [*lines, f"{INDENT}return w"]
    )


def _buffers_module(schedule: Schedule, printer: Printer) -> str:
    lines = ["def buffers(sizes):"]
    lines += [f"{INDENT}{variable.name} = sizes[{literal(name)}]" for name, variable in schedule.symbols.items()]
    lines.append(f"{INDENT}return {{")
    for buffer, name in printer.buffer_names.items():
        sizes = ", ".join(printer.size(size, schedule.symbols) for size in buffer.shape)
        lines.append(f'{INDENT * 2}"{name}": ({buffer.slot}, "{buffer.dtype.numpy.name}", [{sizes}]),')
    return _source(
        '"""The slot, dtype and shape of each buffer, given the sizes of the inputs."""', [*lines, INDENT + "}"]
    )


def _return_lines(module: Module, schedule: Schedule, printer: Printer) -> list[str]:
    unreturned = set(printer.plan.private)

    def own_copy(result: Argument, value: Value) -> str:
        text = printer.argument(result)
        if isinstance(value.type, SequenceType):
            return f'[np.array(item, order="C") for item in {text}]'
        if result in unreturned and value.rank:
            unreturned.remove(result)
            return text
        return f'np.array({text}, order="C")'

    pairs = zip(module.outputs.items(), schedule.body.results, strict=True)
    return wrap(
        INDENT, "return {", [f"{literal(name)}: {own_copy(result, value)}" for (name, value), result in pairs], "}"
    )


def _length(step: Step) -> int:
    if isinstance(step, Call):
        return len(getattr(step, "steps", [step]))  # a native chain is printed with its steps
    return sum(_length(inner) for body in step.bodies for inner in body.steps)


def _graph_modules(module: Module, schedule: Schedule, printer: Printer) -> dict[str, str]:
    parts: list[list[Step]] = [[]]
    room = _STEPS_PER_MODULE
    for step in schedule.body.steps:
        if room <= 0:
            parts.append([])
            room = _STEPS_PER_MODULE
        parts[-1].append(step)
        room -= _length(step)
    head = wrap("", "def forward(", ["w", "b", *(variable.name for variable in schedule.inputs)], "):")
    tail = _return_lines(module, schedule, printer)
    if len(parts) == 1:
        return {"graph.py": _source(_GRAPH_DOC, [*head, *printer.steps(parts[0], INDENT), *tail])}

    # The parts hand their variables on in a dictionary, from which the last reader removes each.
    reads = [dict.fromkeys(variable for step in part for variable in step.reads()) for part in parts]
    reads.append(dict.fromkeys(variables_in(schedule.body.results)))
    last_part = {variable: index for index, variables in enumerate(reads) for variable in variables}

    def receive(variables: Sequence[Variable], index: int) -> list[str]:
        return [
            f'{INDENT}{v.name} = live.pop("{v.name}")'
            if last_part[v] == index
            else f'{INDENT}{v.name} = live["{v.name}"]'
            for v in variables
        ]

    def hand_on(variables: Sequence[Variable], index: int) -> list[str]:
        return [f'{INDENT}live["{v.name}"] = {v.name}' for v in variables if last_part.get(v, -1) > index]

    files = {}
    for index, part in enumerate(parts):
        local = dict.fromkeys(result for step in part for result in step.results)
        lines = ["def forward(w, b, live):", *receive([v for v in reads[index] if v not in local], index)]
        lines += printer.steps(part, INDENT) + hand_on(list(local), index)
        files[f"graph_{index + 1}.py"] = _source(f'"""Part {index + 1} of the computation."""', lines)
    names = [name.removesuffix(".py") for name in files]
    lines = [*head, f"{INDENT}live = {{}}", *hand_on(schedule.inputs, -1)]
    lines += [f"{INDENT}{name}.forward(w, b, live)" for name in names]
    lines += [*receive(list(reads[-1]), len(parts)), *tail]
    return files | {"graph.py": _source(_GRAPH_DOC, lines, wrap("", "from . import (", names, ")"))}
