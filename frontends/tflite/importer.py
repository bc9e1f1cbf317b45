"""Lowers the part of a model that the outputs need, and gives it its signature."""

from __future__ import annotations

import itertools
import warnings
from pathlib import Path

from irc.formats.tflite import port_key
from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions, ShapeSpec, declare_input, reserve_size_names
from irc.frontends.tflite import operators as _operators  # noqa: F401  (fills LOWERINGS)
from irc.frontends.tflite.lowering import LOWERINGS
from irc.frontends.tflite.model import Model, Operator, Quantization, Tensor, read_model
from irc.frontends.tflite.ports import DEFAULT_SIGNATURE, Ports, find_ports, needed_operators
from irc.frontends.tflite.refusals import refusal
from irc.frontends.tflite.subgraphs import STRUCTURAL, Program, Scope, Variable
from irc.frontends.tflite.tensors import dtype_of
from irc.frontends.tflite.variables import find_variables
from irc.ir import Array, DType, Error, Gap, ModelError, Module, OptionError, UnsupportedError, Value
from irc.ir.errors import CompileWarning
from irc.ir.state import NEXT
from irc.runtime.folding import FoldingBuilder

_QVALUE_DTYPES = (DType.INT8, DType.UINT8, DType.INT16)


def supported_ops() -> set[str]:
    return {*LOWERINGS, *STRUCTURAL}


def load(path: Path, options: LoadOptions) -> Module:
    """Import one signature of a TFLite file."""
    model = read_model(path)
    ports = find_ports(model, options.signature)
    if options.signature is None and len(model.signatures) > 1 and ports.signature.key != DEFAULT_SIGNATURE:
        keys = [signature.key for signature in model.signatures]
        notice = f"compiling the signature {ports.signature.key!r}; choose among {keys} with --signature"
        warnings.warn(notice, CompileWarning, stacklevel=1)
    variables = find_variables(model, ports)
    options.check_names({*ports.names(), *variables, *(name + NEXT for name in variables)})
    # Only lowering tells which variables carry something from run to run. The others are then constants.
    importer = _Importer(model, ports, options, variables, set(variables))
    module = importer.run()
    if (stateful := importer.stateful()) != set(variables):
        module = _Importer(model, ports, options, variables, stateful).run()
    module.source_node_count = sum(len(subgraph.operators) for subgraph in model.subgraphs)
    return module


class _Importer:
    def __init__(
        self,
        model: Model,
        ports: Ports,
        options: LoadOptions,
        variables: dict[str, tuple[Variable, Array]],
        exposed: set[str],
    ) -> None:
        self.model, self.ports, self.options, self.variables, self.exposed = model, ports, options, variables, exposed
        self.b = FoldingBuilder(Module())
        self.program = Program(self.b, model)
        self.scope: Scope = {}
        self.first_state: dict[str, Value] = {}

    def run(self) -> Module:
        signature, options, module = self.ports.signature, self.options, self.b.module
        names = list(options.outputs or signature.outputs)
        tensors = {name: tensor for name in names if (tensor := self.ports.as_output(name))}
        if not names:
            raise ModelError("the model has no outputs; name the tensors you want with --outputs")
        given = self.given_tensors()
        keeps_state = bool(self.variables) and (options.outputs is None or len(tensors) < len(names))
        operators, read = needed_operators(self.model, signature.subgraph, tensors.values(), given, keeps_state)
        try:
            self.declare_inputs(given, read)
            self.program.run(operators, self.scope)
            if not self.program.gaps:
                for name in names:
                    module.add_output(name, self.output(name, tensors.get(name)))
                    self.note_quantization("output", name, tensors.get(name))
        except Unsupported as reason:
            self.report_gaps(operators, Gap("an input or output", signature.key or names[0], str(reason)))
        except Error:
            # A missing operator is the likelier cause, and has to be dealt with anyway.
            self.report_gaps(operators)
            raise
        self.report_gaps(operators)
        if options.outputs is None:
            for name in filter(self.is_assigned, module.defaults):
                module.add_output(name + NEXT, self.current(name))
        module.body.erase_dead_nodes()
        return module

    def given_tensors(self) -> dict[Tensor, str]:
        """The tensors that the options feed or freeze, each with the name that they use."""
        given: dict[Tensor, str] = {}
        for name in (*(self.options.inputs or ()), *self.options.freeze):
            if name in self.variables:
                continue
            if (tensor := self.ports.as_input(name)) is None:
                raise OptionError(f"{name!r} is a variable's new value, and cannot be an input")
            if given.setdefault(tensor, name) != name:
                raise OptionError(f"{given[tensor]!r} and {name!r} are the same tensor")
        return given

    def declare_inputs(self, given: dict[Tensor, str], read: set[Tensor]) -> None:
        options = self.options
        reserve_size_names(self.b.module, options.input_shapes.values())
        inputs = {tensor: name for tensor, name in given.items() if name in (options.inputs or ())}
        for name, tensor in self.ports.signature.inputs.items():
            if tensor in read and tensor not in given and options.inputs is not None:
                raise OptionError(f"--inputs: the outputs also depend on {name!r}; add it, or cut after it")
            if options.inputs is None and (tensor in read or options.outputs is None):
                inputs.setdefault(tensor, name)
        inputs |= given

        shapes: dict[Tensor | None, ShapeSpec] = {}
        for name, shape in options.input_shapes.items():
            shaped = self.ports.as_input(name)
            if name not in self.variables and shaped not in (*inputs, *self.ports.signature.subgraph.inputs):
                raise OptionError(f"--input-shape: {name!r} is no input; to cut the model there, name it in --inputs")
            shapes[shaped] = shape
        by_name = {name: tensor for tensor, name in inputs.items()}
        for name in dict.fromkeys((*(options.inputs or ()), *by_name, *self.variables)):
            if name in by_name:
                tensor = by_name[name]
                shape = shapes.get(tensor, tensor.signature)
                self.scope[tensor] = declare_input(self.b, options, name, dtype_of(tensor), shape)
                self.note_quantization("input", name, tensor)
            else:
                self.declare_variable(name)

    def note_quantization(self, side: str, name: str, tensor: Tensor | None) -> None:
        """Callers need the scale and zero point even where no op does, as when the model only moves elements."""
        quantization = tensor.quantization if tensor and tensor.dtype in _QVALUE_DTYPES else None
        if isinstance(quantization, Quantization) and len(quantization.scale) == 1 and quantization.scale[0] > 0:
            text = f"{float(quantization.scale[0])!r} {quantization.zero_point[:1].sum()}"
            self.b.module.metadata[port_key(side, name)] = text

    def declare_variable(self, name: str) -> None:
        """An input with a default, unless `--inputs` leaves it out or it carries nothing from run to run."""
        options, (variable, array) = self.options, self.variables[name]
        is_input = name in (self.exposed if options.inputs is None else options.inputs)
        if is_input or name in options.freeze:
            default = array if tuple(options.input_shapes.get(name, array.shape)) == array.shape else None
            value = declare_input(self.b, options, name, DType.of(array.dtype), array.shape, default)
        else:
            value = self.b.const(array)
        self.first_state[name] = self.program.state[variable] = value

    def current(self, name: str) -> Value:
        return self.program.state[self.variables[name][0]]

    def is_assigned(self, name: str) -> bool:
        return self.current(name) is not self.first_state[name]

    def stateful(self) -> set[str]:
        """After `run`, the variables that are assigned, and whose earlier value is read."""
        return {name for name, value in self.first_state.items() if value.uses and self.is_assigned(name)}

    def output(self, name: str, tensor: Tensor | None) -> Value:
        if tensor is None:
            return self.first_state[name] if name in self.variables else self.current(name.removesuffix(NEXT))
        item = self.program.read(tensor, self.scope)
        if not isinstance(item, Value):
            raise Unsupported("a variable's handle in place of a tensor")
        return item

    def report_gaps(self, operators: list[Operator], *others: Gap) -> None:
        """Beside those that lowering met, the unknown operators that it did not reach."""
        gaps, known = dict(self.program.gaps), supported_ops()
        inner = (subgraph.operators for subgraph in self.model.reachable(operators))
        for operator in itertools.chain(operators, *inner):
            if operator.op not in known:
                gaps.setdefault(operator, Gap(operator.op, operator.name, refusal(operator)))
        if gaps or others:
            remedy = "Cut these operators off with --inputs or --outputs, or lower them in a --plugin."
            raise UnsupportedError("the TFLite frontend", [*gaps.values(), *others], remedy) from None
