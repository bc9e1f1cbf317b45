"""Dead code removal."""

from __future__ import annotations

from irc.ir import Module, Node, Op
from irc.transforms.base import Analyses, Pass, define_analysis, define_pass, define_property


@define_property("pruned", provider="prune")
def is_pruned(module: Module) -> bool:
    """Every node has a reader, so a count of uses counts real ones."""
    return not any(node.is_dead for node in module.walk())


@define_analysis("live-nodes")
def live_nodes(module: Module) -> set[Node[Op]]:
    """The nodes that an output depends on."""
    live: set[Node[Op]] = set()
    pending = module.body.results
    while pending:
        node = pending.pop().node
        if node and node not in live:
            live.add(node)
            pending += node.operands
            for region in node.regions:
                pending += region.results
    return live


@define_pass("prune")
class Prune(Pass):
    """Removes the nodes that no output depends on. Inputs stay, used or not."""

    group = "simplify"
    establishes = ("pruned",)
    preserves = ("live-nodes",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        live = analyses.get(live_nodes)
        dead = [node for node in module.walk() if node not in live]
        for node in reversed(dead):
            node.erase()
        return bool(dead)
