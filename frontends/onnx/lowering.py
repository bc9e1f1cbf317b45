"""The table of ONNX lowerings, and the node that each one is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from irc.formats.onnx.schema import AttributeType
from irc.frontends.lowering import Lowerings, Unsupported, normalise_axis, static_array
from irc.frontends.onnx.storage import Proto
from irc.ir import Builder, InferenceError, Value


@attrs.frozen
class SourceNode:
    """An ONNX node whose inputs are lowered."""

    op: str
    name: str
    opset: int
    inputs: Sequence[Value | None]
    """None stands for an optional input that was left out."""
    attributes: Mapping[str, Any]
    """Ints, floats, strings, `ops.Constant` for tensors, `Subgraph` for graphs, and tuples of these."""
    wanted: Sequence[bool]
    """For each output that the node lists, whether anything reads it."""

    @property
    def output_count(self) -> int:
        return len(self.wanted)

    @property
    def operands(self) -> list[Value]:
        """All inputs, none of which may be left out."""
        return [self.input(index) for index in range(max(len(self.inputs), 1))]

    def wants(self, index: int) -> bool:
        return index < len(self.wanted) and self.wanted[index]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int = 0) -> Value:
        if (value := self.optional(index)) is None:
            raise InferenceError(f"input {index} is missing")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute that may be absent."""
        return self.attributes.get(name, default)

    def __getitem__(self, name: str) -> Any:
        """An attribute that must be present."""
        if name not in self.attributes:
            raise InferenceError(f"the attribute {name!r} is missing")
        return self.attributes[name]

    def axis(self, default: int, rank: int | None = None) -> int:
        """The `axis` attribute as a natural number, within `rank` or else the rank of the first input."""
        return normalise_axis(self.get("axis", default), self.input().rank if rank is None else rank)

    def ints(self, name: str, index: int) -> tuple[int, ...] | None:
        """A list that old opsets hold in the attribute `name`, and newer ones in input `index`."""
        if (value := self.optional(index)) is not None:
            return tuple(map(int, static_array(value, name).flat))
        return self.attributes.get(name)


Lowering: TypeAlias = Callable[[Builder, SourceNode], Value | Sequence[Value | None]]
"""Returns the outputs in order. Those that are not wanted may be None or left off the end."""

LOWERINGS: Lowerings[Lowering] = Lowerings()
"""Keyed by op type, or by `domain.OpType` outside the default domain.

bfloat16 inputs arrive as float32, and float32 results are cast back, unless the op is in `KEEPS_STORAGE`.
"""

KEEPS_STORAGE: set[str] = set()
"""The ops whose lowerings take bfloat16 as it is, since they only move it or convert it themselves."""


@attrs.frozen
class Subgraph:
    """A graph attribute. Calling it lowers the graph at the builder's position, with the node's scope around it."""

    lower: Callable[[Sequence[Value]], list[Value]]
    input_ranks: Sequence[int | None]
    """As declared."""

    def __call__(self, *arguments: Value) -> list[Value]:
        return self.lower(arguments)


@attrs.define
class Fork(Exception):  # noqa: N818  (no error: the importer resolves it)
    """Raised by a lowering whose results have no single type, since they depend on a run-time `condition`.

    The importer then lowers the rest of the graph once for each outcome.
    """

    condition: Value
    then: Callable[[], Sequence[Value]]
    otherwise: Callable[[], Sequence[Value]]


def plain_attribute(attribute: Proto) -> Any:
    """The value of an attribute that holds numbers or text."""
    match attribute.type:
        case AttributeType.FLOAT:
            return attribute.f
        case AttributeType.INT:
            return attribute.i
        case AttributeType.STRING:
            return attribute.s.decode()
        case AttributeType.FLOATS:
            return tuple(attribute.floats)
        case AttributeType.INTS:
            return tuple(attribute.ints)
        case AttributeType.STRINGS:
            return tuple(text.decode() for text in attribute.strings)
    raise Unsupported(f"attribute {attribute.name!r} is of a kind that irc does not read")
