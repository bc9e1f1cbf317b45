"""Writes the source's fused ops back, since a runtime's kernels for them are faster than their lowerings."""

from __future__ import annotations

import attrs

from irc.formats.onnx import NEWEST_OPSET
from irc.formats.onnx.metadata import ModelInfo
from irc.ir import Builder, Module, Node, Op, TensorType, Value, ops
from irc.ir.origins import drop_origins
from irc.transforms import Analyses, Pass, Rule, apply_rules


@attrs.frozen
class RestoreOrigins(Pass):
    """Replaces each lowering that has an ONNX origin by the source node."""

    name = "restore-origins"
    automatic = False
    preserves = ("pruned",)

    opset: int | None = None
    """The one that was asked for. A standard op of a later one stays lowered."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        has_standard = (self.opset or NEWEST_OPSET) >= _source_opset(module)
        rules = [Rule((ops.Origin,), _source_node)]
        restored = apply_rules(module, rules, where=lambda node: has_standard or not _is_standard(node.op))
        return drop_origins(module) or restored


def restored_opset(module: Module) -> int:
    """The opset that the standard ops which were written back need."""
    return _source_opset(module) if any(_is_standard(node.op) for node in module.walk()) else 0


def _source_opset(module: Module) -> int:
    return ModelInfo.from_metadata(module.metadata).opsets.get("", 0)


def _is_standard(op: Op) -> bool:
    return isinstance(op, ops.Origin | ops.Opaque) and "." not in op.op


def _source_node(node: Node[ops.Origin], b: Builder) -> list[Value] | None:
    """origin(lowering(x), x) = opaque(x)"""
    op = node.op
    if op.format != "onnx":
        return None
    # A symbol in an attribute would go stale when the node is copied.
    types = [TensorType(y.dtype, [size if isinstance(size, int) else None for size in y.shape]) for y in node.results]
    return b.emit_all(ops.Opaque(op.format, op.op, tuple(types), op.payload), *node.operands[op.count :])
