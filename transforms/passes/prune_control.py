"""Removal of the results and state that control flow carries for nothing."""

from __future__ import annotations

from collections.abc import Sequence

from irc.ir import Module, Node, Op, Value, ops
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import erase_dead


@define_pass("prune-control")
class PruneControl(Pass):
    """Drops the results of an `if` and the state of a loop that nothing needs, or that are known outside."""

    group = "simplify"
    requires = ("pruned",)
    preserves = ("pruned",)
    after = ("fold-control",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        changed = False
        # Readers and inner nodes go first, so that what they let go of is seen in the same run.
        for node in reversed([node for node in module.walk() if node.regions]):
            if node.block and isinstance(node.op, ops.If):
                changed |= _prune_if(node)
            elif node.block and isinstance(node.op, ops.While):
                changed |= _prune_while(node)
        return changed


def _prune_if(node: Node[Op]) -> bool:
    then, otherwise = node.regions
    for result, a, b in zip(node.results, then.results, otherwise.results, strict=True):
        if a is b:
            result.replace_uses_with(a)
    kept = [index for index, result in enumerate(node.results) if result.uses]
    if len(kept) == len(node.results):
        return False
    yielded = then.results + otherwise.results
    for region in node.regions:
        region.results = _pick(region.results, kept)
    node.results = tuple(_pick(node.results, kept))
    erase_dead([node, *(value.node for value in yielded)])
    return True


def _prune_while(node: Node[Op]) -> bool:
    test, body = node.regions
    for index, (first, following) in enumerate(zip(node.operands, body.results, strict=True)):
        if following in (first, body.arguments[index]):
            for value in (test.arguments[index], body.arguments[index], node.results[index]):
                value.replace_uses_with(first)
    kept = _needed_state(node)
    if len(kept) == len(node.results):
        return False
    released = node.operands + body.results
    body.results = _pick(body.results, kept)
    node.set_operands(_pick(node.operands, kept))
    node.results = tuple(_pick(node.results, kept))
    for region in node.regions:
        region.arguments = _pick(region.arguments, kept)
    erase_dead([node, *(value.node for value in released)])
    return True


def _needed_state(node: Node[Op]) -> list[int]:
    """The positions that the test or a later node reads, and those that their next values depend on."""
    test, body = node.regions
    following = dict(zip(body.arguments, body.results, strict=True))
    triples = zip(body.arguments, test.arguments, node.results, strict=True)
    pending = [argument for argument, tested, result in triples if tested.uses or result.uses]
    needed: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            if value in following:
                pending.append(following[value])
            elif value.node and value.node.block is body:
                needed.update(value.node.results)
                pending += value.node.reads()
    return [index for index, argument in enumerate(body.arguments) if argument in needed]


def _pick(values: Sequence[Value], positions: Sequence[int]) -> list[Value]:
    return [values[position] for position in positions]
