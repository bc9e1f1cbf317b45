"""Packed constants as plain ones."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.runtime.reference.cast import unpack
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.Unpack)
def unpack_constant(node: Node[ops.Unpack], b: Builder) -> Value | None:
    """unpack(constant) = a constant"""
    bits = node.operands[0].const
    return None if bits is None else b.const(unpack(bits, **node.op.attributes()), node.op.dtype)
