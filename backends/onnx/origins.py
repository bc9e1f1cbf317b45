"""Writes ONNX Runtime's own ops back, since its kernels for them are faster than their lowerings, and smaller."""

from __future__ import annotations

import attrs

from irc.ir import Builder, Module, Node, TensorType, Value, ops
from irc.ir.origins import drop_origins
from irc.transforms import Analyses, Pass, Rule, apply_rules


@attrs.frozen
class RestoreOrigins(Pass):
    """Replaces each lowering that has an ONNX origin by the source node."""

    name = "restore-origins"
    automatic = False
    preserves = ("pruned",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        restored = apply_rules(module, [Rule((ops.Origin,), _source_node)])
        return drop_origins(module) or restored


def _source_node(node: Node[ops.Origin], b: Builder) -> list[Value] | None:
    """origin(lowering(x), x) = opaque(x)"""
    op = node.op
    if op.format != "onnx":
        return None
    # A symbol in an attribute would go stale when the node is copied.
    types = [TensorType(y.dtype, [size if isinstance(size, int) else None for size in y.shape]) for y in node.results]
    return b.emit_all(ops.Opaque(op.format, op.op, tuple(types), op.payload), *node.operands[op.count :])
