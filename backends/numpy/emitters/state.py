"""Extends a cache in place."""

from __future__ import annotations

from irc.backends.numpy.builder import EMITTERS, NumpyBuilder
from irc.backends.program.state import ExtendCache
from irc.backends.program.steps import KernelSpec
from irc.backends.program.views import View
from irc.ir import Node
from irc.runtime.numpy import state

_EXTEND = KernelSpec("extend_cache", function=state.extend_cache, returns_views=True, writes_state=True)


@EMITTERS.register(ExtendCache)
def extend_cache(p: NumpyBuilder, node: Node[ExtendCache]) -> View:
    return p.compute(node.result, _EXTEND, *(p[operand] for operand in node.operands), keywords=node.op.attributes())
