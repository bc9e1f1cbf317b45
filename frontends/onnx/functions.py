"""Finds the bodies of ops that are functions: a model's own, and those of ONNX's schemas."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from irc.formats.onnx import SCHEMA
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.declarations import type_proto
from irc.frontends.onnx.graph import all_nodes, domain_name
from irc.frontends.onnx.storage import Proto
from irc.ir import InferenceError, ModelError, Value

FunctionKey: TypeAlias = tuple[str, str, str]

# Calls are inlined, so functions that each call the next twice could make a small file grow exponentially.
MAX_INLINED_NODES = 10**6
# Earlier opsets broadcast by attributes, not as NumPy does.
OLDEST_OPSET = 7
_SCHEMA_DOMAINS = ("", "ai.onnx.preview")


def call_key(node: Proto) -> FunctionKey:
    return domain_name(node.domain), node.op_type, node.overload


def opsets_of(owner: Proto) -> dict[str, int]:
    return {domain_name(entry.domain): entry.version for entry in owner.opset_import}


def local_functions(model: Proto) -> dict[FunctionKey, Proto]:
    """A model's functions, checked for recursion and for calls that multiply without bound."""
    functions = {(domain_name(item.domain), item.name, item.overload): item for item in model.functions}
    if not functions:
        return {}
    calls = {key: list(map(call_key, all_nodes(function.node))) for key, function in functions.items()}
    sizes: dict[FunctionKey, int] = {}
    try:
        for key in graphlib.TopologicalSorter(calls).static_order():
            sizes[key] = min(1 + sum(sizes[callee] for callee in calls.get(key, ())), MAX_INLINED_NODES + 1)
    except graphlib.CycleError as error:
        chain = " -> ".join(str(name) for _, name, _ in reversed(error.args[1]))
        raise ModelError(f"functions may not be recursive, but these are: {chain}") from None
    if sum(sizes.get(call_key(node), 0) for node in all_nodes(model.graph.node)) > MAX_INLINED_NODES:
        raise ModelError(f"the model's functions expand to over {MAX_INLINED_NODES:,} nodes, which is the limit")
    return functions


def _find_schema(node: Proto, opset: int) -> Any:
    if domain_name(node.domain) not in _SCHEMA_DOMAINS or not isinstance(node.op_type, str):
        return None
    from onnx import defs  # noqa: PLC0415  (takes up to seconds, and most models never get here)

    try:
        return defs.get_schema(node.op_type, opset, domain_name(node.domain))
    except defs.SchemaError:
        return None


def check_old_op(node: Proto, opset: int) -> None:
    """Before the oldest opset that irc knows, only ops that were the same then are safe."""
    schema = _find_schema(node, OLDEST_OPSET)
    if schema is None or schema.since_version > opset:
        raise Unsupported(f"its form in opset {opset} is too old; export with opset {OLDEST_OPSET} or newer")


def has_schema_body(node: Proto, opset: int) -> bool:
    schema = _find_schema(node, opset)
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def schema_body(node: Proto, opset: int, attributes: Mapping[str, Proto], inputs: Sequence[Value | None]) -> Proto:
    """The function that ONNX defines this node to be."""
    schema = _find_schema(node, opset)
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((version for version in versions if version <= opset), default=min(versions))
    if schema.function_opset_versions:
        encoded = schema.get_function_with_opset_version(version)
    else:
        call = SCHEMA["NodeProto"](op_type=node.op_type, domain=node.domain, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [type_proto(value.type).SerializeToString() if value else b"" for value in inputs]
        try:
            encoded = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except Exception as error:  # ONNX's C++ raises classes of its own, with no common base
            raise InferenceError(str(error)) from error
    function = SCHEMA["FunctionProto"].FromString(encoded)
    if not function.node:
        raise Unsupported("ONNX defines no body for these attributes and types")
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.add(name=name).MergeFromString(attribute.default_value.SerializeToString())
    return function
