"""A model's graph as its file has it, in one form for all formats. It exists even where the model does not compile."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence

import attrs

from irc.frontends.options import ShapeSpec


@attrs.frozen(eq=False)
class Vertex:
    """A node, or with no op an input or weight that the file counts as none. `reads` and `writes` name tensors."""

    name: str
    op: str
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    details: Sequence[str] = ()
    """Lines for a person to read."""
    weights: int = 0
    """How many floats or quantised numbers it stores."""
    is_constant: bool = False
    leftover: str = ""
    """The kind of training leftover that it is, if any."""
    sources: Sequence[str] = ()
    """For a node of the IR, the source nodes that it came from."""
    type: str = ""


@attrs.frozen
class Endpoint:
    """An input or output, with as much of its type as is known."""

    name: str
    dtype: str | None = None
    shape: ShapeSpec | None = None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name}: {self.dtype or '?'}[{sizes}]" if self.dtype or self.shape else self.name


@attrs.frozen
class Outline:
    vertices: Sequence[Vertex]
    inputs: Sequence[Endpoint]
    outputs: Sequence[Endpoint]
    aliases: Mapping[str, str] = attrs.Factory(dict)
    """The tensors behind the names, such as a signature's keys, that are none themselves."""
    is_marked: bool = True
    """Whether the file says what its outputs are. Otherwise they are a guess."""
    optional_inputs: Sequence[Endpoint] = ()
    """Those that have a default, and so are frozen unless a flag names them."""
    spare_inputs: Sequence[Endpoint] = ()
    """Those that no output needs, such as labels."""
    writers: Mapping[str, Vertex] = attrs.field(init=False)

    @writers.default
    def _find_writers(self) -> dict[str, Vertex]:
        return {tensor: vertex for vertex in self.vertices for tensor in vertex.writes}

    def writer(self, name: str) -> Vertex | None:
        return self.writers.get(self.aliases.get(name, name))

    def among(self, ports: Iterable[Endpoint], vertices: Iterable[Vertex]) -> list[Endpoint]:
        """The ports that these vertices write."""
        wanted = set(vertices)
        return [port for port in ports if self.writer(port.name) in wanted]

    def upstream(self, tensors: Iterable[str], stop: Iterable[str] = ()) -> list[Vertex]:
        """What computes these tensors, back to those in `stop`. Cycles aside, each comes after all that it reads."""
        barred = {self.aliases.get(name, name) for name in stop}
        order: list[Vertex] = []
        entered: set[Vertex] = set()
        stack: list[str | Vertex] = [self.aliases.get(name, name) for name in reversed(list(tensors))]
        while stack:
            item = stack.pop()
            if isinstance(item, Vertex):
                order.append(item)
            elif item not in barred and (vertex := self.writers.get(item)) and vertex not in entered:
                entered.add(vertex)
                stack += [vertex, *reversed(vertex.reads)]
        return order

    def op_counts(self) -> dict[str, int]:
        return dict(collections.Counter(vertex.op for vertex in self.vertices if vertex.op).most_common())


def downstream(order: Sequence[Vertex], tensors: Iterable[str]) -> set[str]:
    """These tensors, and all that the vertices compute from them. `order` is one that `Outline.upstream` gave."""
    reached = set(tensors)
    for vertex in order:
        if not reached.isdisjoint(vertex.reads):
            reached.update(vertex.writes)
    return reached
