"""Writes a package with native kernels."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import attrs

from irc.backends.numpy.memory import plan_memory
from irc.backends.numpy.native.build import Toolchain, build_library
from irc.backends.numpy.native.chains import Chain, Chainer
from irc.backends.numpy.native.formulas import Formula, Loops
from irc.backends.numpy.native.twins import C_FILES, Twins
from irc.backends.numpy.package import write_package
from irc.backends.numpy.printer import INDENT, Printer, literal, wrap
from irc.backends.numpy.schedule import Argument, Body, Call, Derived, Schedule
from irc.ir import Module
from irc.runtime.native.chains import run_chain
from irc.runtime.native.library import load_library


def write_native_package(module: Module, schedule: Schedule, toolchain: Toolchain, folder: Path) -> None:
    twins, loops, c_files = Twins(toolchain.lanes), Loops(), set[str]()
    for body in _bodies(schedule.body):
        loops.merge(body)
        for call in body.steps:
            if isinstance(call, Call):
                twins.adopt(call)
                c_files.update(() if isinstance(call.function, str) else C_FILES.get(call.function, ()))
    library, files = build_library(toolchain, c_files, loops.source())
    printer = _NativePrinter(plan_memory(schedule))
    Chainer(schedule.symbols).group(schedule.body)
    # First among the weights, since their form depends on whether it loads.
    printer.argument(Derived("library", load_library, [library, toolchain.lanes]))
    write_package(module, schedule, printer, folder)
    (folder / "native").mkdir()
    for name, contents in files.items():
        (folder / "native" / name).write_bytes(contents)


def _bodies(body: Body) -> Iterator[Body]:
    yield body
    for step in body.steps:
        for inner in () if isinstance(step, Call) else step.bodies:
            yield from _bodies(inner)


@attrs.define
class _NativePrinter(Printer):
    _chain_count: int = 0

    def argument(self, argument: Argument) -> str:
        if not isinstance(argument, Formula):
            return super().argument(argument)
        names = {operand: f"x{index}" for index, operand in enumerate(argument.operands())}
        return f"lambda {', '.join(names.values())}: {self._formula(argument, names)}"

    def _formula(self, formula: Formula, names: dict[Argument, str]) -> str:
        assert not isinstance(formula.call.function, str)
        texts = [
            self._formula(x, names) if isinstance(x, Formula) else names.get(x) or self.argument(x)
            for x in formula.arguments
        ]
        texts += [f"{name}={literal(value)}" for name, value in formula.call.keywords.items()]
        return f"{self.function(formula.call.function)}({', '.join(texts)})"

    def call(self, call: Call, indent: str) -> list[str]:
        if not isinstance(call, Chain):
            return super().call(call, indent)
        self._chain_count += 1
        name, inner = f"_chain_{self._chain_count}", indent + INDENT
        inputs, results = ([x.name for x in variables] for variables in (call.inputs, call.results))
        lines = ["", *wrap(indent, f"def {name}(", inputs, "):"), *self.steps(call.steps, inner)]
        lines += [*wrap(inner, "return [", results, "]"), ""]
        arguments = ["b", literal(name), name, *inputs, *([f"copied={literal(call.copied)}"] if call.copied else [])]
        targets = f"[{', '.join(results)}] = " if results else ""
        return lines + wrap(indent, f"{targets}{self.function(run_chain)}(", arguments, ")")
