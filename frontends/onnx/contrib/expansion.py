"""Replaces the opaque nodes of ONNX Runtime's ops by their lowerings, for a target that cannot pass them through."""

from __future__ import annotations

from collections.abc import Sequence

from irc.formats.onnx import SCHEMA
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import CONTRIB
from irc.frontends.onnx.lowering import SourceNode, plain_attribute
from irc.ir import Block, Builder, Gap, InferenceError, Module, Op, UnsupportedError, Value, ops
from irc.ir.builder import Operand
from irc.runtime.folding import FoldingBuilder


def lower_contrib(b: Builder, op: str, payload: bytes, operands: Sequence[Value]) -> list[Value | None]:
    """One result for each named output of a serialised node, or None where irc does not compute it."""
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
    return [results.get(index) for index, name in enumerate(proto.output) if name]


def expand_contrib(module: Module) -> Module:
    """The module with those ops lowered. It is built anew, since the lowerings know more of the shapes after them."""
    if not any(isinstance(node.op, ops.Opaque) and node.op.op in CONTRIB for node in module.walk()):
        return module
    expanded = module.clone()
    expanded.body.clear()
    b = _Expander(expanded)
    expanded.body.results = b.inline(module.body, expanded.body.arguments)
    if b.gaps:
        raise UnsupportedError("the ONNX frontend", b.gaps, "These can only pass through to --target onnx.")
    return expanded


class _Expander(FoldingBuilder):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.gaps: dict[Gap, None] = {}

    def emit_all(self, op: Op, *operands: Operand, regions: Sequence[Block] = ()) -> list[Value]:
        if isinstance(op, ops.Opaque) and op.op in CONTRIB:
            try:
                results = lower_contrib(self, op.op, op.payload, self._values(operands))
                if None in results:
                    raise Unsupported("irc does not compute all of its outputs")
                return list(filter(None, results))
            except Unsupported as error:
                self.gaps[Gap(op.op, "".join(self.sources[-1:]), str(error))] = None
        return super().emit_all(op, *operands, regions=regions)
