"""Tells a listener which source nodes are lowered, and which nodes are replaced and erased.

The graph reports its own edits, so no pass needs to know of this, a plugin's included. With no listener an edit
costs one look-up more.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self, TypeAlias

if TYPE_CHECKING:
    from irc.ir.graph import Node, Value
    from irc.ir.op import Op

Place: TypeAlias = tuple[str, ...]
"""Where a source node is: the name of each enclosing node with the key of its region, and then its own name."""


class PlacedName(str):
    """A source node's name that also knows its place, since two branches may use one name."""

    place: Place


def place_of(source: str) -> Place:
    return source.place if isinstance(source, PlacedName) else (source,)


class Listener:
    """A listener, for the length of a `with` block. This one notes only what the frontend lowers."""

    def __init__(self) -> None:
        self.lowered: dict[Place, PlacedName] = {}
        self.scopes: dict[str, str] = {}
        """Where a frontend lowers a trace of the model: the source node behind each name scope of the trace."""
        self.region: Place = ()
        self.prefix = ""

    def __enter__(self) -> Self:
        self._token = current_listener.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current_listener.reset(self._token)

    def replacing(self, old: Value, new: Value) -> None:
        """The readers of `old` are about to read `new`."""

    def erasing(self, node: Node[Op]) -> None:
        """The node is about to go. It still has its operands and its block."""


current_listener: ContextVar[Listener | None] = ContextVar("current_listener", default=None)


def lowering(name: str) -> str:
    """Note that a frontend lowers this source node. Gives the name to credit its nodes to."""
    if (listener := current_listener.get()) is None:
        return name
    placed = PlacedName(name)
    placed.place = (*listener.region, name.removeprefix(listener.prefix))
    return listener.lowered.setdefault(placed.place, placed)


@contextlib.contextmanager
def inside(owner: Sequence[str], key: str, prefix: str = "") -> Iterator[None]:
    """Note that a frontend lowers a region of the source node that its builder now credits.

    `key` is that of the region in the model's outline, and `prefix` what the frontend puts before the names there.
    """
    if (listener := current_listener.get()) is None or not owner:
        yield
        return
    outer = listener.region, listener.prefix
    listener.region, listener.prefix = (*place_of(owner[-1]), key), prefix
    try:
        yield
    finally:
        listener.region, listener.prefix = outer
