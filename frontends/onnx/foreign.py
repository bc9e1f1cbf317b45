"""Nodes of foreign domains: lowered where irc can, and in either case kept for the ONNX target to write back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from irc.formats.onnx import SCHEMA
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib import CONTRIB, lower_contrib
from irc.frontends.onnx.declarations import declared_type
from irc.frontends.onnx.graph import SortedGraph, Step
from irc.frontends.onnx.storage import ModelFile, Proto
from irc.ir import Builder, DType, TensorType, Type, Value, ops

# ONNX Runtime's ops whose first output has the dtype and rank of their first input, lowered or not.
_LIKE_FIRST_INPUT = {
    f"com.microsoft.{name}"
    for name in (
        "Attention", "BiasSoftmax", "FusedConv", "FusedGemm", "GroupQueryAttention", "MatMulNBits",
        "MultiHeadAttention", "RotaryEmbedding",
    )
}  # fmt: skip
_KEEP_TYPE = {
    "Abs", "Clip", "Elu", "Erf", "Exp", "Gelu", "Identity", "LeakyRelu", "Log", "LogSoftmax", "Neg", "Relu", "Sigmoid",
    "Softmax", "Sqrt", "Tanh",
}  # fmt: skip


def lower_foreign(
    b: Builder,
    file: ModelFile,
    graph: SortedGraph,
    step: Step,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Proto],
) -> list[Value]:
    """One result for each output that has a name."""
    payload, operands, reason = _payload(file, step, inputs, attributes), list(filter(None, inputs)), ""
    if step.op in CONTRIB:
        try:
            return lower_contrib(b, step.op, payload, operands)
        except Unsupported as error:
            reason = str(error)
    types = []
    for name in filter(None, step.node.output):
        type_ = declared_type(graph.declared.get(name)) or _implied_type(name, graph, step, inputs)
        if type_ is None and name in graph.wanted:
            need = "to pass through to --target onnx, its outputs need a declared dtype and rank"
            raise Unsupported(f"{reason}; {need}" if reason else need)
        types.append(type_ or TensorType(DType.FLOAT32, [None]))
    return b.emit_all(ops.Opaque("onnx", step.op, tuple(types), payload, reason), *operands)


def with_origin(
    b: Builder, file: ModelFile, step: Step, inputs: Sequence[Value | None], attributes: Mapping[str, Proto],
    results: Sequence[Value | None],
) -> list[Value | None]:  # fmt: skip
    """The results of a standard op's lowering, marked so that the ONNX target can write the node back."""
    node = SCHEMA["NodeProto"].FromString(_payload(file, step, inputs, attributes))
    named = [result if name else None for name, result in zip(node.output, results, strict=False)]
    node.output[:] = [name if result else "" for name, result in zip(node.output, named, strict=False)]
    lowered = list(filter(None, named))
    origin = ops.Origin("onnx", step.op, len(lowered), node.SerializeToString())
    marked = iter(b.emit_all(origin, *lowered, *filter(None, inputs)))
    return [result and next(marked) for result in named]


def _payload(file: ModelFile, step: Step, inputs: Sequence[Value | None], attributes: Mapping[str, Proto]) -> bytes:
    """The node, self-contained."""
    node = SCHEMA["NodeProto"].FromString(step.node.SerializeToString())
    node.input[:] = [name if value else "" for name, value in zip(step.node.input, inputs, strict=True)]
    del node.attribute[:]
    for name, attribute in attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
        file.embed(node.attribute[-1].t)
    payload: bytes = node.SerializeToString()
    return payload


def _implied_type(name: str, graph: SortedGraph, step: Step, inputs: Sequence[Value | None]) -> Type | None:
    """The type of an undeclared output, where the op itself or the ops after it imply one."""
    if step.op in _LIKE_FIRST_INPUT and name == step.node.output[0] and inputs[0]:
        return TensorType(inputs[0].dtype, [None] * inputs[0].rank)
    alike = {name}
    for later in graph.steps if name in graph.wanted else ():
        if later.op in _KEEP_TYPE and later.node.input[0] in alike:
            if type_ := declared_type(graph.declared.get(later.node.output[0])):
                return type_
            alike.add(later.node.output[0])
    return None
