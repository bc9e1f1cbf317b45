"""A kernel library's emitters by op. The table also says what the library lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import attrs

from irc.backends.program.fusion import Fusion
from irc.ir import Node, Op

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@attrs.frozen
class Emitter:
    """`function(builder, node)` adds the steps of a node and returns its results.

    With a `fusion` it is called with the group that begins at the node, once the group's last node is reached.
    """

    function: Callable[..., Any]
    when: Callable[[Node[Any]], object] | None = None
    fusion: Fusion | None = None


class KernelTable:
    """A node goes to the first emitter whose `when` holds, and then to those of the `fallback` table."""

    def __init__(self, fallback: KernelTable | None = None) -> None:
        self._emitters: dict[type[Op], list[Emitter]] = {}
        self._fallback = fallback

    def __iter__(self) -> Iterator[type[Op]]:
        return iter({**self._emitters, **dict.fromkeys(self._fallback or ())})

    def register(
        self,
        *op_types: type[Op],
        when: Callable[[Node[Any]], object] | None = None,
        fusion: Fusion | None = None,
        first: bool = False,
    ) -> Callable[[FunctionT], FunctionT]:
        """With `first`, the emitter is asked before those that are there already."""

        def add(function: FunctionT) -> FunctionT:
            for op_type in op_types:
                known = self._emitters.setdefault(op_type, [])
                known.insert(0 if first else len(known), Emitter(function, when, fusion))
            return function

        return add

    def emitters(self, node: Node[Op]) -> Iterator[Emitter]:
        for emitter in self._emitters.get(type(node.op), ()):
            if emitter.when is None or emitter.when(node):
                yield emitter
        if self._fallback:
            yield from self._fallback.emitters(node)

    def has(self, node: Node[Op]) -> bool:
        return next(self.emitters(node), None) is not None
