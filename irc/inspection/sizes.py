"""What a module's ops demand of its dynamic sizes."""

from __future__ import annotations

from collections.abc import Mapping

from irc.ir import Module, dims, ops


def implied_sizes(module: Module) -> dict[str, int]:
    """The sizes that are declared dynamic but must match some weights."""
    sizes = {}
    for node in module.walk():
        if isinstance(node.op, ops.Conv):
            size = node.op.unpack(node.operands[0])[2]
            demanded = node.op.unpack_weights(node.operands[1])[1] * node.op.groups
        elif isinstance(node.op, ops.MatMul | ops.Dense):
            size, demanded = node.operands[0].shape[-1], node.operands[1].shape[-2]
        else:
            continue
        if (name := dims.symbol_name(size)) and isinstance(demanded, int):
            sizes[name] = demanded
    return sizes


def is_too_small(module: Module, sizes: Mapping[str, int]) -> bool:
    """Whether these sizes leave a window nothing to slide over."""
    windows = (node for node in module.body if isinstance(node.op, ops.Conv | ops.MaxPool | ops.AvgPool))
    extents = (dims.substitute(size, sizes) for node in windows for size in node.results[0].shape)
    return any(isinstance(extent, int) and extent < 1 for extent in extents)
