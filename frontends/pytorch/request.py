"""The names that a program's tensors go by, and the part of it that the options ask for."""

from __future__ import annotations

import numpy as np

from irc.formats.pytorch.archive import Archive
from irc.formats.pytorch.program import Program, Variable
from irc.frontends.options import LoadOptions, ShapeSpec
from irc.frontends.pytorch.constraints import symbol_name
from irc.frontends.pytorch.dataflow import Dataflow
from irc.ir import Array, DType, ModelError, OptionError
from irc.ir.constant import compact
from irc.ir.errors import look_up
from irc.ir.state import NEXT
from irc.runtime.reference.cast import unpack


class Request:
    def __init__(self, archive: Archive, options: LoadOptions) -> None:
        self.archive, self.options = archive, options
        model = _choose_model(archive, options.signature)
        self.program: Program = archive.program(model)
        self.index = archive.tensor_index(model)
        stored = {name: variable for variable, name in self.program.stored.items()}
        results = {x.name: x for node in self.program.graph.nodes for x in node.results if x}
        self.variables = {**results, **stored, **self.program.inputs}
        """What options can name."""
        given = [*(options.inputs or ()), *options.freeze]
        self.cuts = {self.variables[name] for name in given if name in results}
        self.dataflow = Dataflow(self.program.graph, self.cuts)

        written = self.dataflow.written_roots(self.dataflow.nodes)
        writable = {**self.program.inputs, **stored}
        self.state = {name: x for name, x in writable.items() if x in written or x in self.program.updates}
        updates = {f"{name}{NEXT}": self.program.updates.get(x, x) for name, x in self.state.items()}
        if clash := updates.keys() & self.program.outputs.keys():
            raise ModelError(f"the output {min(clash)!r} has the name that irc gives to new state; rename it")
        self.final = {**self.program.outputs, **updates}
        """The outputs, which have their values of the end of a run."""
        options.check_names({**self.variables, **self.final})
        for name in (*given, *options.input_shapes):
            if name not in self.variables:
                raise OptionError(f"{name!r} is an output, and cannot be fed")

    def stored_array(self, variable: Variable) -> Array:
        """A weight, in its `port_dtype`."""
        bits = self.stored_bits(variable)
        if variable.dtype != DType.BFLOAT16:
            return bits
        return np.broadcast_to(unpack(compact(bits), dtype=DType.BFLOAT16, padding=0), bits.shape)

    def stored_bits(self, variable: Variable) -> Array:
        """A weight as the file holds it."""
        name = self.program.stored[variable]
        if name not in self.index:
            raise ModelError(f"{self.archive.label} holds no values for {name!r}; fetch or export it again")
        array = self.archive.tensor(name, *self.index[name])
        wanted = DType.UINT16 if variable.dtype == DType.BFLOAT16 else port_dtype(variable)
        if array.shape != variable.sizes or array.dtype != wanted.numpy:
            raise ModelError(f"{self.archive.label}: the values of {name!r} are not of the type that the graph has")
        return array


def _choose_model(archive: Archive, wanted: str | None) -> str:
    names = archive.model_names
    if not names:
        raise ModelError(f"{archive.label} holds no exported program; save one with `torch.export.save`")
    if wanted is None and len(names) > 1 and "model" not in names:
        raise OptionError(f"{archive.label} holds several programs; choose from {names} with --signature")
    default = "model" if "model" in names else names[0]
    return look_up("program", wanted or default, dict(zip(names, names, strict=True)))


def port_dtype(variable: Variable) -> DType:
    """The dtype of an input or output. NumPy has no bfloat16, so that is float32."""
    if variable.dtype is None:
        raise ModelError(f"{variable.name!r} is sparse, or has an element type that irc lacks")
    return DType.FLOAT32 if variable.dtype == DType.BFLOAT16 else variable.dtype


def declared_shape(variable: Variable) -> ShapeSpec:
    return [size if isinstance(size, int) else symbol_name(size) for size in variable.sizes]
