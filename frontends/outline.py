"""A model's graph as its file has it, in one form for all formats. It exists even where the model does not compile."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from irc.frontends.options import ShapeSpec
from irc.ir import Array, Node, Op

MAX_SHOWN_ELEMENTS = 8
"""Enough for the sizes, axes and pads of most ops."""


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
    type: str = ""
    """That of its first result, as in `float32[1, 3]`."""
    value: str = ""
    """The elements of a small constant."""
    regions: Sequence[Region] = ()
    scope: Sequence[str] | None = None
    """The nested groups that it belongs to, where the slashes in its name do not tell."""
    node: Node[Op] | None = None
    """In the outline of a module, the node that it stands for."""

    @property
    def needs(self) -> Sequence[str]:
        """What it reads, and what its regions read from outside."""
        if not self.regions:
            return self.reads
        return [*self.reads, *(name for region in self.regions for name in region.captures)]


@attrs.frozen(eq=False)
class Region:
    """A branch, a loop's body or a function. Its names hide those outside it. Several nodes may share one."""

    label: str
    key: str
    """What the frontend calls it in `listener.inside`."""
    vertices: Sequence[Vertex]
    arguments: Sequence[Endpoint] = ()
    results: Sequence[str] = ()
    carried: Sequence[tuple[int, int]] = ()
    """In a loop, the position of each result that the next round takes, with that of its argument."""
    captures: Sequence[str] = attrs.field(init=False)

    @captures.default
    def _find_captures(self) -> list[str]:
        own = {*(port.name for port in self.arguments), *(name for vertex in self.vertices for name in vertex.writes)}
        read = [*(name for vertex in self.vertices for name in vertex.needs), *self.results]
        return [name for name in dict.fromkeys(read) if name not in own]


def walk(vertices: Iterable[Vertex]) -> Iterator[Vertex]:
    """These vertices, and those of their regions at any depth. A shared region comes once."""
    found, seen = list(vertices), set[int]()
    for vertex in found:
        yield vertex
        for region in vertex.regions:
            if id(region.vertices) not in seen:
                seen.add(id(region.vertices))
                found += region.vertices


def type_text(dtype: object, shape: Iterable[object] | None) -> str:
    sizes = "..." if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
    return f"{dtype or '?'}[{sizes}]" if dtype or shape else ""


def value_text(array: Array) -> str:
    """The elements, if they are few. Each has the digits that its own dtype needs."""
    if not 0 < array.size <= MAX_SHOWN_ELEMENTS:
        return ""
    return f"[{', '.join(value_text(part) for part in array)}]" if array.ndim else str(array[()])


@attrs.frozen
class Endpoint:
    """An input or output, with as much of its type as is known."""

    name: str
    dtype: str | None = None
    shape: ShapeSpec | None = None

    @property
    def type(self) -> str:
        return type_text(self.dtype, self.shape)

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" if self.type else self.name


@attrs.frozen
class Outline:
    vertices: Sequence[Vertex]
    """Those outside all regions."""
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
                stack += [vertex, *reversed(vertex.needs)]
        return order

    def op_counts(self) -> dict[str, int]:
        return dict(collections.Counter(vertex.op for vertex in walk(self.vertices) if vertex.op).most_common())


def downstream(order: Sequence[Vertex], tensors: Iterable[str]) -> set[str]:
    """These tensors, and all that the vertices compute from them. `order` is one that `Outline.upstream` gave."""
    reached = set(tensors)
    for vertex in order:
        if not reached.isdisjoint(vertex.needs):
            reached.update(vertex.writes)
    return reached
