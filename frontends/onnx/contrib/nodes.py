"""Lowers serialised nodes of ONNX Runtime's ops, and marks the results with their origin."""

from __future__ import annotations

from collections.abc import Sequence

from irc.formats.onnx import SCHEMA
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import CONTRIB
from irc.frontends.onnx.lowering import SourceNode, plain_attribute
from irc.ir import Block, Builder, InferenceError, Module, Op, Value, ops
from irc.ir.builder import Operand
from irc.ir.origins import OriginDigests
from irc.runtime.folding import FoldingBuilder


def lower_contrib(b: Builder, op: str, payload: bytes, operands: Sequence[Value]) -> list[Value]:
    """One result for each named output of the node. Digests must be recorded once the module is whole."""
    proto, given = SCHEMA["NodeProto"].FromString(payload), iter(operands)
    try:
        inputs = [next(given) if name else None for name in proto.input]
        attributes = {attribute.name: plain_attribute(attribute) for attribute in proto.attribute}
        lowered = CONTRIB[op](b, SourceNode(op, proto.name, 1, inputs, attributes, list(map(bool, proto.output))))
    except InferenceError as error:
        raise Unsupported(str(error)) from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unsupported(f"it has malformed attributes or inputs: {error}") from error
    results = dict(enumerate([lowered] if isinstance(lowered, Value) else lowered))
    outputs = [results.get(index) for index, name in enumerate(proto.output) if name]
    if None in outputs:
        raise Unsupported("irc does not compute all of its outputs")
    return b.emit_all(ops.Origin("onnx", op, len(outputs), payload), *filter(None, outputs), *operands)


def lower_stored_nodes(module: Module) -> Module:
    """The module with its `opaque` nodes of those ops lowered.

    It is built anew, since the lowerings know more of the shapes after them.
    """
    if not any(isinstance(node.op, ops.Opaque) and node.op.op in CONTRIB for node in module.walk()):
        return module
    OriginDigests(module).drop_stale()
    lowered = module.clone()
    lowered.body.clear()
    lowered.body.results = _LoweringBuilder(lowered).inline(module.body, lowered.body.arguments)
    lowered.body.erase_dead_nodes()
    OriginDigests(lowered).record()
    return lowered


class _LoweringBuilder(FoldingBuilder):
    def emit_all(self, op: Op, *operands: Operand, regions: Sequence[Block] = ()) -> list[Value]:
        if isinstance(op, ops.Opaque) and op.op in CONTRIB:
            try:
                return lower_contrib(self, op.op, op.payload, self._values(operands))
            except Unsupported as error:
                return super().emit_all(op.replace(reason=str(error)), *operands)
        return super().emit_all(op, *operands, regions=regions)
