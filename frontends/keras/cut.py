"""Applies `--inputs`, `--outputs` and `--input-shape` to a Keras model."""

from __future__ import annotations

from typing import Any

from irc.frontends.keras.assembly import Assembler
from irc.frontends.keras.graph import Graph, Port, declared_shape, ports_in
from irc.frontends.keras.major_version import MajorVersion
from irc.frontends.options import LoadOptions
from irc.ir import Error, OptionError

STATE_MARK = "/state_"


def named_inputs(options: LoadOptions) -> list[str]:
    return [*(options.inputs or ()), *options.freeze, *options.input_shapes]


class Cut:
    """The part of a model that lies between the chosen inputs and outputs."""

    def __init__(self, graph: Graph, version: MajorVersion, options: LoadOptions) -> None:
        self.graph, self.version, self.options = graph, version, options
        ports = graph.names()
        # The names of recurrent states are checked once the layers exist.
        options.check_names([*ports, *(name for name in named_inputs(options) if STATE_MARK in name)])
        names = {port: name for name, port in ports.items()}
        self.outputs = {
            name: ports[name] for name in options.outputs or map(names.__getitem__, ports_in(graph.outputs))
        }
        self.inputs = {name: ports[name] for name in (*(options.inputs or ()), *options.freeze) if name in ports}
        self.calls, fed = graph.needed(self.outputs.values(), self.inputs.values())
        if fed and options.inputs is not None:
            raise OptionError(f"--inputs: the outputs also depend on {names[fed[0]]!r}; add it, or cut after it")
        self.inputs |= {names[port]: port for port in fed}
        read = {*self.outputs.values(), *(port for key in self.calls for port in graph.calls[key].ports)}
        self.read_inputs = {name: port for name, port in self.inputs.items() if port in read}
        """Keras takes no input that leads nowhere."""
        for name in options.input_shapes:
            if name in ports and name not in self.inputs and ports[name] not in ports_in(graph.inputs):
                raise OptionError(f"--input-shape: {name!r} is no input; to cut the model there, name it in --inputs")

    def assemble(self, assembler: Assembler) -> tuple[Any, dict[str, Any]]:
        """A Keras model from `read_inputs` to `outputs`, and the symbolic tensors of all inputs."""
        assembler.build_all([self.graph.layers[name] for name, _ in self.calls])
        inputs = {name: self._input(assembler, name, port) for name, port in self.inputs.items()}
        given = {self.inputs[name]: tensor for name, tensor in inputs.items()}
        tensors = assembler.connect(self.graph, self.calls, given)
        outputs = [tensors[port] for port in self.outputs.values()]
        return self.version.keras.Model([inputs[name] for name in self.read_inputs], outputs), inputs

    def _input(self, assembler: Assembler, name: str, port: Port) -> Any:
        chosen = self.options.input_shapes.get(name)
        shape = None if chosen is None else [size if isinstance(size, int) else None for size in chosen]
        if port in ports_in(self.graph.inputs):
            if shape or declared_shape(self.graph.layers[port.layer]["config"]):
                return assembler.declared_input(self.graph.layers[port.layer], shape)
        elif (inner := self._uncut(name)) is not None:
            return assembler.new_input(name, shape or inner.shape, inner.dtype)
        elif shape:
            return assembler.new_input(name, shape, "float32")
        raise OptionError(f"the shape of {name!r} is unknown; give it with --input-shape {name}=batch,224,224,3")

    def _uncut(self, name: str) -> Any:
        """The tensor in the whole model, if that much of the model can be built."""
        try:
            upstream = Cut(self.graph, self.version, LoadOptions(outputs=[name]))
            model, _ = upstream.assemble(Assembler(self.version))
        except Error:
            return None
        return model.outputs[0]
