"""`--native`: a package whose steps run in a C library, and in NumPy where C lacks them."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from irc.backends.base import Backend
from irc.backends.c import legality
from irc.backends.c.builder import CBuilder
from irc.backends.c.printer import Entry, GraphPrinter
from irc.backends.c.sources import LIBRARY_UNITS, Config, choose_isas, runtime_sources
from irc.backends.c.toolchain import Toolchain
from irc.backends.numpy import forms
from irc.backends.numpy.builder import NumpyBuilder
from irc.backends.numpy.modules import program_modules
from irc.backends.numpy.package import Contents, derivation_lines, select, write_package
from irc.backends.numpy.printer import Package
from irc.backends.numpy.syntax import INDENT, literal, wrap
from irc.backends.program.builder import Weights, describe, is_weight_node
from irc.backends.program.names import name_hint
from irc.backends.program.stages import finish
from irc.backends.program.state import is_storage, lower_state
from irc.backends.program.steps import Call
from irc.backends.program.views import Buffer, Recipe, nominal
from irc.ir import Module, Node, Op, dims, ops
from irc.ir.errors import CompileWarning
from irc.runtime.c.binding import NativeModel, library_name, open_library
from irc.transforms.pipeline import Step

# Crossing into C costs about as much as this many small NumPy calls, or one on this many elements.
_MIN_NODES = 6
_MIN_ELEMENTS = 2**14

_IMPORTS = """\
from .weights import load_weights

library = k.open_library(__file__, {name})
if library:
    from .buffers import buffers
    from .graph import forward
else:
    from .fallback_buffers import buffers
    from .fallback_graph import forward"""


class NativeLowering(Backend):
    """The finishing passes of `--native`. They decompose toward C, unless NumPy has the better way."""

    layout = "channels_last"
    decompositions = legality.RULES

    def finishing(self) -> list[Step]:
        return [*legality.own_passes(self.level), *super().finishing()]

    def refusal(self, node: Node[Op]) -> str | None:
        needs_numpy = any(map(legality.type_refusal, (*node.operands, *node.results)))
        return None if needs_numpy else legality.refusal(node)


def _with_inner(node: Node[Op]) -> Iterator[Node[Op]]:
    yield node
    for region in node.regions:
        yield region.terminator
        for inner in region:
            yield from _with_inner(inner)


def _runs_in_c(node: Node[Op]) -> bool:
    return legality.refusal(node) is None and all(_runs_in_c(inner) for region in node.regions for inner in region)


def _repays_a_call(nodes: Sequence[Node[Op]]) -> bool:
    def is_heavy(node: Node[Op]) -> bool:
        counts = (nominal(dims.product(value.shape)) for value in (*node.operands, *node.results))
        return bool(node.regions) or isinstance(node.op, ops.Recurrent) or max(counts) >= _MIN_ELEMENTS

    return len(nodes) >= _MIN_NODES or any(map(is_heavy, nodes))


class _MixedBuilder(NumpyBuilder):
    """Turns each stretch of nodes that C can run into a program of the library, and one call."""

    def __init__(self, module: Module, reassociate: bool, in_bfloat16: bool) -> None:
        super().__init__(reassociate=reassociate)
        self.in_bfloat16 = in_bfloat16
        self.is_all_c = all(map(_runs_in_c, module.body))
        self.entries: list[Entry] = []
        self.restorations: dict[Buffer, Recipe] = {}

    def lower(self, nodes: Sequence[Node[Op]]) -> None:
        for in_c, stretch in itertools.groupby((node for node in nodes if not is_weight_node(node)), _runs_in_c):
            members = list(stretch)
            if in_c and (self.is_all_c or _repays_a_call(members)):
                self._call_c(members)
            else:
                super().lower(members)

    def _call_c(self, nodes: Sequence[Node[Op]]) -> None:
        inside = {inner for node in nodes for inner in _with_inner(node)}
        read = dict.fromkeys(value for node in nodes for value in node.reads() if value.node not in inside)
        inputs = [value for value in read if not (value.node and is_weight_node(value.node))]
        outputs = [value for node in nodes for value in node.results if not inside.issuperset(value.users)]
        if not outputs and not any(map(is_storage, inputs)):
            return
        c = CBuilder(self.weights, reassociate=self.reassociate, in_bfloat16=self.in_bfloat16)
        program = finish(c.build(inputs, nodes, outputs))
        self.restorations |= c.restorations
        self.entries.append(Entry(program, list(map(name_hint, inputs)), list(map(name_hint, outputs))))
        results = tuple(self.variable(value.type, name_hint(value)) for value in outputs)
        self.add(
            Call(
                forms.NATIVE_WITH_STATE if any(map(is_storage, inputs)) else forms.NATIVE,
                (len(self.entries) - 1, *(self[value] for value in inputs)),
                results,
                comment=describe(nodes),
            )
        )
        for value, view in zip(outputs, results, strict=True):
            self.bind(value, view)

    def restored_weights(self) -> Weights:
        """For the program that stands in for the library: weights are unpacked at import, not stored twice."""
        weights = Weights(self.weights.namer)
        for key, view in self.weights.made.items():
            buffer = view.buffer
            if buffer in self.restorations:
                weights.add(key, buffer.name, buffer.dtype, buffer.shape, self.restorations[buffer])
            elif isinstance(buffer.source, np.ndarray):
                weights.made[key] = view
        return weights


def write_native_package(
    module: Module, folder: Path, reassociate: bool, isa: Collection[str] | None, in_bfloat16: bool
) -> None:
    lowered = lower_state(module)
    module = lowered.module
    toolchain, package, p = Toolchain.find("--native"), Package(), _MixedBuilder(module, reassociate, in_bfloat16)
    if isa is None and any(word.startswith(("-march=", "-mcpu=")) for word in toolchain.command):
        message = "-march or -mcpu only sets the oldest processor that runs the package; --isa leaves wider kernels out"
        warnings.warn(message, CompileWarning, stacklevel=1)
    mixed = select(p, module, package)
    modules = program_modules(module, mixed)
    numbers: dict[Buffer, int] = {}
    graph = GraphPrinter(lambda buffer: f"WEIGHT_AT({numbers.setdefault(buffer, len(numbers))})")
    for entry in p.entries:
        graph.add(entry)
    sources = {"graph.c": graph.text()}
    runtime = runtime_sources() | {"config.h": Config.shared(choose_isas(isa), graph.needs.files).text()}
    library = toolchain.build(runtime, LIBRARY_UNITS, sources, "-shared")

    inner = INDENT * 2
    table = wrap(inner, "weights = [", [mixed.buffer(buffer) for buffer in numbers], "]")
    ports = wrap(inner, "ports = [", [literal(_ports(entry)) for entry in p.entries], "]")
    binding = f"{inner}w.native = {package.function(NativeModel)}(library, weights, ports)"
    fallback = select(NumpyBuilder(p.restored_weights()), module, package)
    modules |= program_modules(module, fallback, "fallback_")
    loading = [f"{INDENT}if library:", *derivation_lines(mixed, inner), *table, *ports, binding]
    if unpacking := derivation_lines(fallback, inner):
        loading += [f"{INDENT}else:", *unpacking]
    package.function(open_library)
    imports = _IMPORTS.format(name=literal(library_name(library)))
    write_package(
        lowered, Contents(modules, loading, imports, "library", toolchain.platform()), package, p.weights, folder
    )

    files = {name: text.encode() for name, text in (runtime | sources).items()} | {library_name(library): library}
    for name, contents in files.items():
        (folder / "native" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "native" / name).write_bytes(contents)


def _ports(entry: Entry) -> tuple[tuple[tuple[str, int], ...], ...]:
    sides = [buffer.whole for buffer in entry.program.inputs], entry.program.outputs
    return tuple(tuple((view.dtype.numpy.name, view.rank) for view in views) for views in sides)
