"""The modules of a package that hold one program: its steps, and the shapes of its buffers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from irc.backends.numpy.printer import Printer
from irc.backends.numpy.syntax import INDENT, literal, wrap
from irc.backends.program.steps import Alloc, Step, walk
from irc.ir import Module, SequenceType, dims

# Python compiles one long function in far more memory than the same lines in several modules.
_STEPS_PER_MODULE = 2000
_GRAPH_DOC = (
    '"""The computation. `w` holds the weights, and `b` the buffers that are reused within and between runs."""'
)


def source(docstring: str, lines: Sequence[str], imports: Sequence[str] = ()) -> str:
    code = [line for line in lines if not line.lstrip().startswith("#")]
    sections = [docstring]
    if any("np." in line for line in code):
        sections.append("import numpy as np")
    if local := [*(["from . import kernels as k"] if any("k." in line for line in code) else []), *imports]:
        sections.append("\n".join(local))
    return "\n\n".join(sections) + "\n\n\n" + "\n".join(lines) + "\n"


def program_modules(module: Module, printer: Printer, prefix: str = "") -> dict[str, str]:
    """By file name, which begins with the prefix."""
    return _graph_modules(module, printer, f"{prefix}graph") | {f"{prefix}buffers.py": _buffers_module(module, printer)}


def _buffers_module(module: Module, printer: Printer) -> str:
    printer.read.clear()
    rows = [
        f'{INDENT * 2}"{name}": ({slot}, "{dtype.numpy.name}", [{", ".join(map(printer.size, shape))}]),'
        for (slot, dtype, shape), name in printer.slot_views.items()
    ]
    lines = ["def buffers(sizes):"]
    for symbol, (index, axis) in printer.program.input_symbols.items():
        if symbol in printer.read:
            lines.append(
                f"{INDENT}{symbol} = sizes[{literal(dims.symbol_name(module.body.arguments[index].shape[axis]))}]"
            )
    docstring = '"""The slot, dtype and shape of each buffer, given the sizes of the inputs."""'
    return source(docstring, [*lines, f"{INDENT}return {{", *rows, INDENT + "}"])


def _return_lines(module: Module, printer: Printer) -> list[str]:
    unreturned, items = set(printer.fresh), []
    for (name, value), view in zip(module.outputs.items(), printer.program.outputs, strict=True):
        text = printer.parameter(view)
        if isinstance(value.type, SequenceType):
            text = f'[np.array(item, order="C") for item in {text}]'
        elif view.buffer in unreturned and value.rank:
            unreturned.remove(view.buffer)
        else:
            text = f'np.array({text}, order="C")'
        items.append(f"{literal(name)}: {text}")
    return wrap(INDENT, "return {", items, "}")


def _split(steps: Iterable[Step]) -> list[list[Step]]:
    parts: list[list[Step]] = [[]]
    room = _STEPS_PER_MODULE
    for step in steps:
        if room <= 0:
            parts.append([])
            room = _STEPS_PER_MODULE
        parts[-1].append(step)
        room -= sum(not isinstance(inner, Alloc) for inner in walk([step]))
    return parts


def _graph_modules(module: Module, printer: Printer, stem: str) -> dict[str, str]:
    program, bodies, reads, assigned = printer.program, [], [], []
    for part in (*_split(program.steps), None):
        printer.read, printer.assigned = {}, {}
        bodies.append(_return_lines(module, printer) if part is None else printer.steps(part, INDENT))
        reads.append([name for name in printer.read if name not in printer.assigned])
        assigned.append(list(printer.assigned))
    last_reader = {name: index for index, names in enumerate(reads) for name in names}
    given = [buffer.name for buffer in program.inputs]
    head = wrap("", "def forward(", ["w", "b", *given], "):")
    for symbol, (index, axis) in program.input_symbols.items():
        if symbol in last_reader:
            head.append(f"{INDENT}{symbol} = {given[index]}.shape[{axis}]")
    if len(bodies) == 2:
        return {f"{stem}.py": source(_GRAPH_DOC, [*head, *bodies[0], *bodies[1]])}

    # The parts hand their variables on in a dictionary, from which the last reader removes each.
    def receive(index: int) -> list[str]:
        forms = {True: '{0}{1} = live.pop("{1}")', False: '{0}{1} = live["{1}"]'}
        return [forms[last_reader[name] == index].format(INDENT, name) for name in reads[index]]

    def hand_on(names: Iterable[str], index: int) -> list[str]:
        return [f'{INDENT}live["{name}"] = {name}' for name in names if last_reader.get(name, -1) > index]

    files = {}
    for index, body in enumerate(bodies[:-1]):
        lines = ["def forward(w, b, live):", *receive(index), *body, *hand_on(assigned[index], index)]
        files[f"{stem}_{index + 1}.py"] = source(f'"""Part {index + 1} of the computation."""', lines)
    names = [name.removesuffix(".py") for name in files]
    lines = [*head, f"{INDENT}live = {{}}", *hand_on([*given, *program.input_symbols], -1)]
    lines += [f"{INDENT}{name}.forward(w, b, live)" for name in names]
    lines += [*receive(len(files)), *bodies[-1]]
    return files | {f"{stem}.py": source(_GRAPH_DOC, lines, wrap("", "from . import (", names, ")"))}
