"""A form of a graph that ignores value names and the order of independent nodes, for comparing and for diffs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from irc.ir import Block, Module, Node, Op, Value, dims, ops, types
from irc.ir.text.printer import op_attributes

# Enough for the constants of a test, while real weights do not make megabytes of text.
_SHOWN_ELEMENTS = 4096


def canonical_lines(module: Module) -> list[str]:
    """Nodes stand in the order that the results need them, and constants where they are read."""
    names = {value: f"%{name}" for name, value in module.inputs.items()}
    inputs = ", ".join(f"{names[value]}: {value.type}" for value in module.body.arguments)
    return [f"graph({inputs})", *_block_lines(module.body, names, "  "), f"outputs named {module.output_names}"]


def _block_lines(block: Block, names: dict[Value, str], indent: str) -> Iterator[str]:
    def name(value: Value) -> str:
        if value.const is None:
            return names[value]
        elements = value.const.flat[:_SHOWN_ELEMENTS].tolist()
        return f"{value.type}({' '.join(f'{x:.5g}' if isinstance(x, float) else str(x) for x in elements)})"

    def define(value: Value) -> str:
        names[value] = f"%{len(names)}"
        return f"{names[value]}: {types.map_sizes(value.type, lambda size: None if dims.symbols(size) else size)}"

    for node in _in_order_of_need(block):
        attributes = [] if isinstance(node.op, ops.Constant) else op_attributes(node.op)
        call = f"{node.op.name}({', '.join([*map(name, node.operands), *attributes])})"
        yield f"{indent}{', '.join(map(define, node.results))} = {call}"
        for region in node.regions:
            yield f"{indent}region({', '.join(map(define, region.arguments))})"
            yield from _block_lines(region, names, indent + "  ")
    yield f"{indent}yield {', '.join(map(name, block.results))}"


def _in_order_of_need(block: Block) -> list[Node[Op]]:
    """Depth first from the results, then from the nodes that nothing reads. Constants that are read are left out."""

    def producers(values: Iterable[Value]) -> list[Node[Op]]:
        return [value.node for value in values if value.node and value.node.block is block and value.const is None]

    roots = [*producers(block.results), *(node for node in block if node.is_dead)]
    pending, ordered = roots[::-1], dict[Node[Op], None]()
    while pending:
        if waiting := [node for node in producers(pending[-1].reads()) if node not in ordered]:
            pending += reversed(waiting)
        else:
            ordered.setdefault(pending.pop())
    return list(ordered)
