"""Unrolling, for targets without loops."""

from __future__ import annotations

from irc.ir import Builder, Module, Node, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.rewrite import Rule, apply_rules


@define_pass("unroll-loops")
class UnrollLoops(Pass):
    """Writes out each loop whose count is known, if that is `max_trips` at most and takes `max_nodes` at most."""

    automatic = False
    preserves = ("pruned",)

    # Each trip copies the body, so these bound the size of the file and the time of later passes.
    max_trips: int = 256
    max_nodes: int = 20_000

    def run(self, module: Module, analyses: Analyses) -> bool:
        return apply_rules(module, [Rule((ops.While,), self.unroll)])

    def unroll(self, node: Node[ops.While], b: Builder) -> list[Value] | None:
        """while(state) = body(body(state)), for as long as the test is known to hold."""
        test, body = node.regions
        size = 1 + sum(not isinstance(inner.op, ops.Constant) for inner in body.walk())
        state = list(node.operands)
        for _ in range(min(self.max_trips, self.max_nodes // size) + 1):
            if (condition := known_array(*b.inline(test, state))) is None:
                return None
            if not condition:
                return state
            state = b.inline(body, state)
        return None
