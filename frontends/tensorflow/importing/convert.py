"""Turns a graph into a module: declares its inputs and state, lowers it, and names its outputs."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Collection, Sequence

import attrs

from irc.formats.tensorflow import ForeignValueError
from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions, declare_input, reserve_size_names
from irc.frontends.tensorflow import fake_quantization
from irc.frontends.tensorflow.graph.frames import structure
from irc.frontends.tensorflow.graph.nodes import Graph, Tensor
from irc.frontends.tensorflow.importing.importer import Importer
from irc.frontends.tensorflow.importing.items import ArrayHandle, Item, Missing, Table, Variable, explain, missing_among
from irc.frontends.tensorflow.interface.feeds import Feeds
from irc.frontends.tensorflow.interface.request import Request, Signature, next_name, parameter, resolve
from irc.frontends.tensorflow.resources.restore import SavedVariables
from irc.frontends.tensorflow.resources.tables import Startup
from irc.frontends.tensorflow.resources.variable_ops import VARIABLES, variable_of
from irc.frontends.tensorflow.resources.variables import InitialValues
from irc.ir import Error, Gap, ModelError, Module, OptionError, UnsupportedError, Value, ops
from irc.runtime.folding import FoldingBuilder

_SIDE_OUTPUTS = ("FusedBatchNorm", "Merge", "RefMerge", "TensorArrayConcat", "TensorListConcat")
"""The ops, by prefix, whose outputs after the first are bookkeeping."""
_YIELDS_DATA = re.compile(r"Decode|IteratorGetNext|QueueDequeue|Parse\w*Example")


def convert(
    graph: Graph,
    options: LoadOptions,
    signature: Signature | None = None,
    saved: SavedVariables | None = None,
    startup: Startup | None = None,
) -> Module:
    request = resolve(graph, options, signature or Signature())
    values = InitialValues(graph, saved, startup or Startup())
    # Only lowering tells which variables change, so a stateful graph is lowered again with those as inputs.
    state: list[Variable] = []
    while True:
        conversion = _Conversion(graph, request, values, state)
        outputs = conversion.lower()
        changed = [variable for variable in conversion.importer.state.changed() if not isinstance(variable, Table)]
        found = [variable for variable in changed if variable not in conversion.exposed]
        if options.inputs is not None or not found:
            return conversion.finish(outputs)
        state += found


class _Conversion:
    """One lowering of the graph, with a given set of variables as inputs."""

    def __init__(self, graph: Graph, request: Request, values: InitialValues, state: Sequence[Variable]) -> None:
        self.graph, self.request, self.values = graph, request, values
        self.b = FoldingBuilder(Module(source_node_count=graph.node_count))
        self.importer = Importer(self.b, graph, self._constant)
        self.exposed: dict[Variable, str] = {}
        self._arguments: dict[str, Item] = {}
        reserve_size_names(self.b.module, request.options.input_shapes.values())
        feeds = Feeds(graph, request, functools.partial(_compute, graph, values))
        for tensor, name in request.feeds.items():
            if graph.nodes[tensor.node].op in VARIABLES:
                self._expose(variable_of(graph.nodes[tensor.node]), name)
            else:
                self._arguments[parameter(tensor)] = feeds.declare(self.b, tensor)
        for variable in state:
            self._expose(variable, _unused_name(variable.name, self.b.module.input_names))

    def _constant(self, variable: Variable) -> Item:
        if isinstance(variable, Table):
            return self.values.tables.get(variable)
        if isinstance(variable, ArrayHandle):
            return Missing(Gap(variable.node.op, variable.name, "used outside the branch or loop that makes it"))
        body = self.b.module.body
        try:
            op = ops.Constant(self.values.get(variable), variable.node.dtype("dtype"))
        except (ForeignValueError, Unsupported) as reason:
            return Missing(Gap(variable.node.op, variable.name, str(reason)))
        except ModelError as error:
            return Missing(error)
        with self.b.before(next(iter(body), body.terminator)), self.b.from_source(variable.name):
            value = self.b.emit(op)
        value.name = variable.name
        return value

    def _expose(self, variable: Variable, name: str) -> None:
        self.exposed[variable] = name
        item = self._constant(variable)
        options = self.request.options
        if isinstance(item, Value):
            default = None if name in options.input_shapes else item.const
            item = declare_input(self.b, options, name, item.dtype, item.static_shape, default)
        elif name in options.freeze or name in (options.inputs or ()):
            item = declare_input(self.b, options, name, variable.node.dtype("dtype"), variable.node.shape("shape"))
        self.importer.state.initial[variable] = item

    def lower(self) -> dict[str, Item]:
        """The outputs by name."""
        request, importer = self.request, self.importer
        tensors = {
            name: Tensor(parameter(tensor)) if parameter(tensor) in self._arguments else tensor
            for name, tensor in request.outputs.items()
        }
        body = structure(request.cut(self.graph.nodes), list(self._arguments), list(tensors.values()))
        importer.run(body, list(self._arguments.values()))
        unconditional = {*body.parameters, *(step.name for step in body.steps)}
        outputs: dict[str, Item] = {}
        for name, tensor in tensors.items():
            if request.guessed_outputs:
                outputs |= self._outputs_of_sink(name) if name in unconditional else {}
            elif tensor.node in unconditional:
                outputs[name] = importer.read(importer.item(tensor))
            else:
                raise OptionError(f"{name!r} exists only inside a branch or a loop; use the Merge or Exit after it")
        return outputs

    def _outputs_of_sink(self, name: str) -> dict[str, Item]:
        items = self.importer.outputs_of(name)
        if isinstance(items, Missing):
            return {name: items}
        kept = items[:1] if self.graph.nodes[name].op.startswith(_SIDE_OUTPUTS) else items
        read = (self.importer.read(item) for item in kept)
        return {str(Tensor(name, port)): item for port, item in enumerate(read) if isinstance(item, Value | Missing)}

    def finish(self, outputs: dict[str, Item]) -> Module:
        module, state = self.b.module, self.importer.state
        for variable in state.changed():
            if isinstance(variable, Table) and variable.is_mutable:
                gap = Gap(variable.node.op, variable.name, "changed from one run to the next")
                raise explain([Missing(gap)])
            if self.exposed.get(variable) in module.input_names:
                name, final = next_name(self.exposed[variable]), state.read(variable)
                outputs[name if outputs.get(name) is final else _unused_name(name, outputs)] = final
        if missing := missing_among(outputs.values()):
            raise _with_cut(explain(missing), self.graph)
        if not outputs:
            raise ModelError("the graph has no node that looks like an output; name one with --outputs")
        for name, item in outputs.items():
            if not isinstance(item, Value):
                raise OptionError(f"the output {name!r} is a tensor list; use the tensor that is stacked from it")
            module.add_output(name, item)
        fake_quantization.choose_forms(module)
        module.body.erase_dead_nodes()
        _drop_unused_inputs(module, self.request.optional)
        used = {variable for variable, item in state.initial.items() if isinstance(item, Value) and item.uses}
        self.values.warn_of_untrained(used - {*state.assigned, *self.exposed})
        return module


def _compute(graph: Graph, values: InitialValues, tensor: Tensor) -> Item:
    """A tensor lowered from the graph's own placeholders, into a module that is thrown away."""
    uncut = attrs.evolve(resolve(graph, LoadOptions(outputs=[tensor.node]), Signature()), outputs={"value": tensor})
    return _Conversion(graph, uncut, values, ()).lower()["value"]


def _with_cut(error: Error, graph: Graph) -> Error:
    """Where a graph reads or decodes its own input, the remedy names the tensors that come out of that."""
    if not isinstance(error, UnsupportedError):
        return error
    blocked = {gap.source for gap in error.gaps}
    sources = {gap.source for gap in error.gaps if _YIELDS_DATA.match(gap.op)}
    read = {
        tensor
        for node in graph.nodes.values()
        for tensor in node.inputs
        if tensor.node in sources and node.name not in blocked
    }
    if not read:
        return error
    flag = shlex.quote(",".join(map(str, sorted(read))))
    remedy = f"The graph reads or decodes its own input. Feed what that gives instead, with --inputs {flag}"
    return UnsupportedError(error.subject, error.gaps, f"{error.remedy}\n{remedy}")


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _drop_unused_inputs(module: Module, optional: Collection[str]) -> None:
    kept = {name: value for name, value in module.inputs.items() if value.uses or name not in optional}
    module.input_names, module.body.arguments = list(kept), list(kept.values())
