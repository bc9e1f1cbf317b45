"""What all frontends share in turning source nodes into IR."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar, cast

from irc.ir import Array, Builder, Error, InferenceError, ModelError, Value, checks, listener
from irc.runtime.folding import known_array

LoweringT = TypeVar("LoweringT", bound=Callable[..., Any])
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class Unsupported(Error):  # noqa: N818  (reads as a verdict: `raise Unsupported("...")`)
    """Raised by a lowering, with the reason. The frontend gathers these into one `UnsupportedError`."""


class Lowerings(dict[str, LoweringT], Generic[LoweringT]):
    """A frontend's table from source op to lowering. Plugins add to it as the frontend does."""

    def register(self, *source_ops: str) -> Callable[[FunctionT], FunctionT]:
        def add(lowering: FunctionT) -> FunctionT:
            self.update(dict.fromkeys(source_ops, cast("LoweringT", lowering)))
            return lowering

        return add


@functools.cache
def accepts(function: Callable[..., Any], count: int) -> bool:
    """Whether a function can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


@contextlib.contextmanager
def lowering_node(b: Builder, source_op: str, name: str) -> Iterator[None]:
    """Credit new nodes to a source node, and name that node if they do not type-check."""
    try:
        with b.from_source(listener.lowering(name)):
            yield
    except InferenceError as error:
        raise ModelError(f"node {name!r} ({source_op}): {error}") from error


def static_array(value: Value, what: str) -> Array:
    """The elements of an operand that the IR holds as an attribute."""
    array = known_array(value)
    if array is None:
        raise Unsupported(f"{what} must be known when compiling")
    return array


def normalise_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InferenceError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def static_ints(value: Value, what: str) -> list[int]:
    checks.common_dtype(value, kinds=checks.INTEGER)
    return [int(item) for item in static_array(value, what).flat]


def static_int(value: Value, what: str) -> int:
    items = static_ints(value, what)
    checks.require(len(items) == 1, f"{what} must be one integer, got {value.type}")
    return items[0]


def static_axis(value: Value, rank: int) -> int:
    return normalise_axis(static_int(value, "the axis"), rank)
