"""Control flow whose course is known."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import define_pass
from irc.transforms.rewrite import RewritePass


@define_pass("fold-control")
class FoldControl(RewritePass):
    """Replaces an `if` whose condition is known by its branch, and removes loops that never run."""

    group = "simplify"
    after = ("fold-constants",)
    before = ("canonicalize",)


@FoldControl.rule(ops.If)
def constant_if(node: Node[ops.If], b: Builder) -> list[Value] | None:
    """if(true) {a} {b} = a"""
    condition = known_array(node.operands[0])
    return None if condition is None else b.inline(node.regions[0 if condition else 1])


@FoldControl.rule(ops.While)
def loop_that_never_runs(node: Node[ops.While], b: Builder) -> list[Value] | None:
    """while(state) = state, if the test fails at once."""
    test = node.regions[0]
    if any(inner.regions for inner in test):
        return None
    condition = known_array(*b.inline(test, node.operands))
    return None if condition is None or condition else list(node.operands)
