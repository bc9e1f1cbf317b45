"""Loads a program: its inputs, outputs and state, as the options cut them."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import irc.frontends.pytorch.ops  # noqa: F401  (registers the lowerings)
from irc.formats.pytorch.archive import Archive
from irc.formats.pytorch.program import Node, Size, Variable
from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions, ShapeSpec, declare_input, reserve_size_names
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.constraints import Constraints, distinct, linear_form, symbol_name
from irc.frontends.pytorch.importer import Blocked, Importer, guarded
from irc.frontends.pytorch.lowering import working_dtype
from irc.frontends.pytorch.request import Request, declared_shape, port_dtype
from irc.ir import DType, Gap, Module, OptionError, UnsupportedError, Value, ops
from irc.ir.constant import compact
from irc.ir.errors import CompileWarning
from irc.ir.packing import stays_packed
from irc.runtime.folding import known_array

_ADVICE = "`program.run_decompositions()` before saving turns many ops into simpler ones."


def load(path: Path, options: LoadOptions) -> Module:
    """Import a `.pt2` archive."""
    return load_archive(Archive.open(path), options)


def load_archive(archive: Archive, options: LoadOptions) -> Module:
    return _Loader(Request(archive, options)).load()


class _Loader:
    def __init__(self, request: Request) -> None:
        self.request, self.program, self.options = request, request.program, request.options
        self.module = Module(source_node_count=sum(1 for _ in self.program.graph.walk()))
        self.b = FormulaBuilder(self.module)
        self.gaps: dict[Gap, None] = {}
        self.importer = Importer(self.b, request.dataflow, self.gaps)

    def load(self) -> Module:
        request = self.request
        names = list(request.final) if self.options.outputs is None else self.options.outputs
        outputs = {name: request.final[name] if name in request.final else request.variables[name] for name in names}
        finals = [request.final[name] for name in names if name in request.final]
        inner = [request.variables[name] for name in names if name not in request.final]
        is_whole = self.options.outputs is None and not request.cuts
        nodes, read = request.dataflow.needed(finals, inner, with_assertions=is_whole)
        self._check_state_is_apart(read)
        self._define_inputs(read, is_whole)
        self._define_weights(read)
        self.importer.lower(nodes)
        with contextlib.suppress(Blocked):
            self._add_outputs(outputs)
        if self.gaps:
            raise UnsupportedError("the PyTorch frontend", self.gaps, _ADVICE)
        for name, variable in request.variables.items():
            if value := self.importer.first_values.get(variable):
                value.name = value.name or name
        self.module.body.erase_dead_nodes()
        _warn_of_training(nodes)
        return self.module

    def _check_state_is_apart(self, read: set[Variable]) -> None:
        index = self.request.index
        members = {x: index[name][0] for x, name in self.program.stored.items() if x in read and name in index}
        for name, variable in self.request.state.items():
            sharing = [x for x, member in members.items() if member == members.get(variable) and 0 not in x.sizes]
            if len(sharing) > 1:
                self.gaps[Gap("buffer", name, "the model writes to it, and it shares memory with another")] = None

    def _define_inputs(self, read: set[Variable], is_whole: bool) -> None:
        request, options = self.request, self.options
        names = options.inputs
        if names is None:
            ports = {**self.program.inputs, **request.state}
            names = [name for name, variable in ports.items() if is_whole or variable in read]
        for name, variable in self.program.inputs.items():
            if variable in read and name not in names and name not in options.freeze:
                raise OptionError(f"--inputs leaves out {name!r}; add it, or give it a value with --freeze")
        variables = {name: request.variables[name] for name in (*names, *options.freeze)}
        reserve_size_names(self.module, [*options.input_shapes.values(), *map(declared_shape, variables.values())])
        shapes = self._shapes(variables)
        values = {}
        for name, variable in variables.items():
            default = request.stored_array(variable) if variable in self.program.stored else None
            own = LoadOptions(freeze=options.freeze)
            values[variable] = declare_input(self.b, own, name, port_dtype(variable), shapes[name], default)
        self._guard(values, read)
        for variable, value in values.items():
            self.importer.define(variable, self.b.cast(value, working_dtype(variable.dtype)))

    def _shapes(self, variables: dict[str, Variable]) -> dict[str, ShapeSpec]:
        """What `--input-shape` says of a symbol holds for all the inputs that have it."""
        chosen: dict[int | str | None, int | str] = {}
        for name, shape in self.options.input_shapes.items():
            declared = declared_shape(self.request.variables[name])
            pairs = list(zip(declared, shape, strict=False))
            if len(shape) != len(declared) or any(isinstance(old, int) and new != old for old, new in pairs):
                advice = "to change a fixed size, export the model again with `dynamic_shapes`"
                raise OptionError(f"--input-shape {name}: it was exported as {list(declared)}; {advice}")
            chosen |= {old: new for old, new in pairs if isinstance(old, str) and new is not None}

        def specialised(size: Size) -> int | str | None:
            if isinstance(size, int):
                return size
            if name := symbol_name(size):
                return chosen.get(name, name)
            with contextlib.suppress(Unsupported):  # which the guards report
                symbol, factor, offset = linear_form(size)
                if isinstance(number := chosen.get(symbol), int):
                    return max(factor * number + offset, 0)
            return None

        given = self.options.input_shapes
        return {name: given.get(name) or list(map(specialised, x.sizes)) for name, x in variables.items()}

    def _guard(self, values: dict[Variable, Value], read: set[Variable]) -> None:
        """Makes the first input that is read fail the run where the sizes break a condition of the export."""
        fed = {x: value for x, value in values.items() if x not in self.request.cuts}
        carrier = next((x for x, value in values.items() if x in read and value.const is None), None)
        conditions = []
        try:
            for holds, sentence in distinct(Constraints(self.b, self.program, fed).conditions()):
                if (known := known_array(holds)) is None:
                    conditions.append((holds, sentence))
                elif not known:
                    raise OptionError(f"the sizes of the inputs do not fit: {sentence}")
        except Unsupported as error:
            self.gaps[Gap("dynamic size", "inputs", str(error))] = None
        if carrier:
            values[carrier] = guarded(self.b, values[carrier], conditions)

    def _define_weights(self, read: set[Variable]) -> None:
        tied: dict[str, Value] = {}
        for variable, name in self.program.stored.items():
            if variable in read and variable not in self.importer.first_values:
                bits, (member, entry) = self.request.stored_bits(variable), self.request.index[name]
                place = f"{member} {entry['tensor_meta']}"
                if place not in tied:
                    with self.b.from_source(name):
                        if variable.dtype == DType.BFLOAT16 and stays_packed(DType.BFLOAT16, compact(bits).shape):
                            stored = self.b.emit(ops.Unpack(DType.BFLOAT16), bits)
                        else:
                            stored = self.b.const(self.request.stored_array(variable))
                        stored.name = name
                        tied[place] = self.b.cast(stored, working_dtype(variable.dtype))
                self.importer.define(variable, tied[place])

    def _add_outputs(self, outputs: dict[str, Any]) -> None:
        importer = self.importer
        values = []
        for name, output in outputs.items():
            if not isinstance(output, Variable):
                values.append(self.b.const(output))
                continue
            value = importer.read(output)
            values.append(
                self.b.cast(value if name in self.request.final else importer.first_values[output], port_dtype(output))
            )
        for name, value in zip(outputs, importer.asserted(values), strict=True):
            self.module.add_output(name, value)


def _warn_of_training(nodes: Sequence[Node]) -> None:
    for node in nodes:
        arguments = dict(node.arguments)
        drops = arguments.get("train") is True and arguments.get("p", arguments.get("dropout"))
        if drops or arguments.get("dropout_p") or (arguments.get("training") is True and arguments.get("running_mean")):
            message = (
                f"node {node.name!r} ({node.label}) is in training mode; call eval() on the model before exporting"
            )
            warnings.warn(message, CompileWarning, stacklevel=1)
            return
