"""Loads a model: its signature, as the options cut it, and what it says of itself."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import attrs

import irc.frontends.onnx.ops  # noqa: F401  (registers the lowerings)
from irc.formats.onnx import NEWEST_OPSET, ModelInfo
from irc.formats.onnx.tensors import UnknownDTypeError
from irc.frontends.onnx import declarations, inputs
from irc.frontends.onnx.functions import opsets_of
from irc.frontends.onnx.graph import SortedGraph, all_nodes, initializers_of, produced, sort_graph
from irc.frontends.onnx.importer import Blocked, Frame, Importer
from irc.frontends.onnx.storage import ModelFile, Proto
from irc.frontends.options import LoadOptions, ShapeSpec, declare_input, reserve_size_names
from irc.ir import (
    Array,
    DType,
    Error,
    Gap,
    ModelError,
    Module,
    OptionError,
    SequenceType,
    UnsupportedError,
    Value,
    dims,
    ops,
)
from irc.ir.origins import OriginDigests
from irc.runtime.folding import FoldingBuilder


def load(path: Path, options: LoadOptions) -> Module:
    """Import an ONNX file."""
    file = ModelFile(path)
    opset = opsets_of(file.model).get("", 0)
    if opset > NEWEST_OPSET:
        gap = Gap(f"opset {opset}", path.name, f"the newest that irc knows is {NEWEST_OPSET}")
        raise UnsupportedError("the ONNX frontend", [gap], "Export the model with an older opset.")
    return _Loader(file, options).load()


class _Loader:
    def __init__(self, file: ModelFile, options: LoadOptions) -> None:
        self.file, self.proto, self.options = file, file.model.graph, options
        self.module = Module(source_node_count=len(all_nodes(self.proto.node)))
        self.b = FoldingBuilder(self.module)
        self.importer = Importer(self.b, file)
        self.initializers = initializers_of(self.proto)
        self.own_inputs = {info.name: info.type for info in self.proto.input}
        self.intermediates = set(produced(self.proto.node))
        self.unreliable = inputs.unreliable_names(self.own_inputs.values())

    def load(self) -> Module:
        graph = self._sorted_graph()
        shapes = [*map(declarations.declared_shape, self.own_inputs.values()), *self.options.input_shapes.values()]
        reserve_size_names(self.module, shapes)
        arguments = {}
        for name in graph.inputs:
            try:
                arguments[name] = self._declare(name, graph)
            except UnknownDTypeError as error:
                self.importer.gaps[Gap("input", name, str(error))] = None
        with contextlib.suppress(Blocked):
            results = self.importer.lower(graph, Frame(opsets_of(self.file.model)), arguments)
            for name, value in zip(graph.outputs, results, strict=True):
                self.module.add_output(name, value)
        self._report_gaps()
        self.module.body.erase_dead_nodes()
        OriginDigests(self.module).record()
        self.module.metadata.update(self._info(graph).to_metadata())
        return self.module

    def _sorted_graph(self) -> SortedGraph:
        options = self.options
        options.check_names({*self.own_inputs, *self.initializers, *self.intermediates})
        required = [name for name in self.own_inputs if name not in self.initializers]
        names = list(dict.fromkeys([*(required if options.inputs is None else options.inputs), *options.freeze]))
        for name in options.input_shapes:
            if name not in names and name not in required:
                raise OptionError(f"--input-shape: {name!r} is not an input; make it one with --inputs")
        outputs = options.outputs or list(dict.fromkeys(info.name for info in self.proto.output))
        if not outputs:
            raise ModelError("the graph has no outputs; name some with --outputs")
        graph = sort_graph(self.proto, names, outputs)
        for name in graph.captures:
            if name in required:
                raise OptionError(f"the outputs depend on input {name!r}; add it to --inputs, or --freeze it")
            reader = next((f"node {step.name!r} reads" for step in graph.steps if name in step.reads), "an output is")
            raise ModelError(f"{reader} {name!r}, which nothing in the model defines")
        if options.inputs is None and options.outputs:
            read = {*outputs, *(name for step in graph.steps for name in step.reads)}
            return attrs.evolve(graph, inputs=[name for name in names if name in read])
        return graph

    def _declare(self, name: str, graph: SortedGraph) -> Value:
        declared = graph.declared.get(name)
        default: Array | None = None
        if name in self.own_inputs:
            dtype, shape = declarations.declared_dtype(declared), self._reliable_shape(declared)
        if name in self.initializers:
            constant = self.file.constant(self.initializers[name])
            if name not in self.own_inputs or shape is None:
                dtype, shape = constant.dtype, constant.value.shape
            default = constant.value if _fits(constant.value, self.options.input_shapes.get(name, shape)) else None
        elif name in self.intermediates:
            dtype, shape = self._cut_type(name, declared)
        if declared is not None and declarations.is_sequence(declared):
            return self._declare_sequence(name, dtype, self.options.input_shapes.get(name, shape))
        if shape is None and name not in self.options.freeze:
            shape = inputs.shape_from_consumers(name, graph)
        return declare_input(self.b, self.options, name, dtype, shape, default)

    def _declare_sequence(self, name: str, dtype: DType, shape: ShapeSpec | None) -> Value:
        if shape is None:
            raise OptionError(f"the rank of the elements of {name!r} is unknown; give it with --input-shape {name}=n,3")
        sizes = [size if isinstance(size, int) else None for size in shape]
        return self.module.add_input(name, SequenceType(dtype, sizes))

    def _reliable_shape(self, declared: Proto) -> ShapeSpec | None:
        shape = declarations.declared_shape(declared)
        return shape and [None if size in self.unreliable else size for size in shape]

    def _cut_type(self, name: str, declared: Proto | None) -> tuple[DType, ShapeSpec | None]:
        """What the nodes before a cut would give it or, if they cannot be lowered, what the file declares."""
        shapes = {key: shape for key, shape in self.options.input_shapes.items() if key not in self.intermediates}
        try:
            type_ = _Loader(self.file, LoadOptions(outputs=[name], input_shapes=shapes)).load().outputs[name].type
        except Error as error:
            if declared is None:
                raise OptionError(f"cannot cut at {name!r}: the model declares no type for it, and {error}") from None
            return declarations.declared_dtype(declared), self._reliable_shape(declared)
        names = {size for own in self.own_inputs.values() for size in self._reliable_shape(own) or ()}
        symbols = {dims.symbol(size): size for size in names if isinstance(size, str)}
        return type_.dtype, [symbols.get(size) if isinstance(size, dims.Expr) else size for size in type_.shape or ()]

    def _report_gaps(self) -> None:
        if self.importer.gaps:
            foreign = [
                Gap(node.op.op, node.sources[-1], node.op.reason or "it can only pass through to --target onnx")
                for node in self.module.walk()
                if isinstance(node.op, ops.Opaque)
            ]
            remedy = "Cut the graph around these with --inputs and --outputs, or lower them in a --plugin."
            raise UnsupportedError("the ONNX frontend", [*self.importer.gaps, *foreign], remedy)

    def _info(self, graph: SortedGraph) -> ModelInfo:
        model = self.file.model
        dim_names = {}
        for name in (*self.module.input_names, *graph.outputs):
            shape = declarations.declared_shape(graph.declared.get(name)) or []
            if name not in self.options.input_shapes and any(isinstance(size, str) for size in shape):
                dim_names[name] = [size if isinstance(size, str) else None for size in shape]
        return ModelInfo(
            doc_string=_text(model.doc_string),
            domain=_text(model.domain),
            model_version=model.model_version,
            graph_name=_text(self.proto.name),
            graph_doc_string=_text(self.proto.doc_string),
            properties={_text(entry.key): _text(entry.value) for entry in model.metadata_props},
            opsets={_text(domain): version for domain, version in self.importer.foreign_opsets.items()},
            dim_names=dim_names,
        )


def _fits(array: Array, shape: ShapeSpec | None) -> bool:
    sizes: Sequence[int | str | None] = shape or ()
    pairs = zip(sizes, array.shape, strict=False)
    return len(sizes) == array.ndim and all(want == got for want, got in pairs if isinstance(want, int))


def _text(field: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return field if isinstance(field, str) else field.decode(errors="replace")
