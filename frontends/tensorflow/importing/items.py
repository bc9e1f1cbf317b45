"""What an edge of a TensorFlow graph stands for while it is lowered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import attrs

from irc.frontends.tensorflow.lowering import SourceNode
from irc.frontends.tensorflow.resources.lists import TensorList
from irc.ir import Array, Error, Gap, UnsupportedError, Value


@attrs.frozen(eq=False, repr=False)
class Missing:
    """Stands for what could not be lowered, and for all that is computed from it.

    It is an error only if it reaches an output. So whatever merely feeds an assertion, an unused argument or a
    branch that is never taken does no harm, at any depth of calls and loops, and all gaps are reported together.
    """

    problem: Gap | Error | None = None
    causes: Sequence[Missing] = ()


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Asset(Missing):
    """The name of a file in a SavedModel. It is a string, so it is missing to all but the ops that read the file."""

    path: Path


@attrs.frozen
class Variable:
    """A handle. The variable's value at each point is in `State`."""

    name: str
    node: SourceNode = attrs.field(eq=False)

    @property
    def is_resource(self) -> bool:
        """Resources are read by ops made for it; any op reads one of the older reference variables."""
        return self.node.op == "VarHandleOp"


@attrs.frozen
class Table(Variable):
    """The handle of a lookup table, which is a resource whose value is its `Entries`."""

    @property
    def is_resource(self) -> bool:
        return True

    @property
    def is_mutable(self) -> bool:
        return self.node.op.startswith("Mutable")


@attrs.frozen
class ArrayHandle(Variable):
    """The handle of a TensorArray, which is a resource whose value is a `TensorList`."""

    instance: object = attrs.Factory(object)
    """Each run of the node makes another array."""

    @property
    def is_resource(self) -> bool:
        return True


@attrs.frozen(eq=False)
class Entries:
    """Distinct keys, and a row of `values` for each."""

    keys: Array
    values: Array


Item: TypeAlias = Value | TensorList | Variable | Entries | Missing


class BlockedError(Exception):
    """Ends the lowering of a node that needs something missing."""

    def __init__(self, missing: Missing) -> None:
        self.missing = missing


def missing_among(items: Iterable[Item]) -> list[Missing]:
    return [item for item in items if isinstance(item, Missing)]


def explain(missing: Sequence[Missing]) -> Error:
    """One error for all that these lack: every gap if there are any, else the failure nearest the inputs."""
    gaps: dict[Gap, None] = {}
    errors: list[Error] = []
    seen, stack = set(), list(reversed(missing))
    while stack:
        if (item := stack.pop()) not in seen:
            seen.add(item)
            stack += reversed(item.causes)
            if isinstance(item.problem, Gap):
                gaps[item.problem] = None
            elif item.problem:
                errors.append(item.problem)
    remedy = "Cut the graph around them with --inputs and --outputs, or add a lowering with --plugin."
    return UnsupportedError("the TensorFlow frontend", reversed(gaps), remedy) if gaps else errors[0]
