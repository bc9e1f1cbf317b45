"""The table of TensorFlow lowerings, and the source node as they see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np

from irc.frontends.lowering import Lowerings, Unsupported
from irc.ir import Array, DType, ModelError, Value

T = TypeVar("T")

Lowering: TypeAlias = Callable[..., "Value | Sequence[Value]"]
"""`f(b: Builder, node: SourceNode, *inputs: Value)`, which returns the node's output or outputs.

It may raise `Unsupported`. It supplies TensorFlow's attribute defaults itself, since graphs may have them stripped.
"""

LOWERINGS: Lowerings[Lowering] = Lowerings()
lowering = LOWERINGS.register

INPUT_RANKS: dict[str, dict[int, int]] = {}
"""By op and operand position, the rank that the op fixes. It types the placeholders that declare no shape."""


@attrs.frozen
class SourceNode:
    """A node with decoded attributes.

    An attribute is an int, float, bool, str, `DType`, array or shape, or a list of these. A shape is a tuple with
    None for each unknown size, or None if the rank is unknown. An accessor without a default requires the attribute.
    """

    name: str
    op: str
    attributes: Mapping[str, Any] = attrs.Factory(dict)

    def integer(self, name: str, default: int | None = None) -> int:
        return self._one(name, int, "an integer", default)

    def number(self, name: str, default: float | None = None) -> float:
        """Rounded to float32, so that a default equals the attribute that was stripped."""
        return float(np.float32(self._one(name, float, "a float", default)))

    def flag(self, name: str, default: bool | None = None) -> bool:
        return self._one(name, bool, "a bool", default)

    def text(self, name: str, default: str | None = None) -> str:
        return self._one(name, str, "a string", default)

    def dtype(self, name: str, default: DType | None = None) -> DType:
        return self._one(name, DType, "an element type", default)

    def tensor(self, name: str) -> Array:
        return self._one(name, np.ndarray, "a tensor", None)

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        return self._list(name, int, "a list of integers", default)

    def numbers(self, name: str, default: Sequence[float] | None = None) -> tuple[float, ...]:
        return self._list(name, float, "a list of floats", default)

    def texts(self, name: str, default: Sequence[str] | None = None) -> tuple[str, ...]:
        return self._list(name, str, "a list of strings", default)

    def dtypes(self, name: str, default: Sequence[DType] | None = None) -> tuple[DType, ...]:
        return self._list(name, DType, "a list of element types", default)

    def shape(self, name: str) -> tuple[int | None, ...] | None:
        """A shape, or None if it is absent or its rank is unknown."""
        return None if self.attributes.get(name) is None else self._one(name, tuple, "a shape", None)

    def choice(self, name: str, choices: Mapping[str, T], default: str | None = None) -> T:
        """What `choices` holds for a string attribute."""
        text = self.text(name, default)
        if text not in choices:
            raise Unsupported(f"{name} must be {' or '.join(choices)}, not {text!r}")
        return choices[text]

    def error(self, problem: str) -> ModelError:
        """An error that names this node."""
        return ModelError(f"node {self.name!r} ({self.op}): {problem}")

    def _lookup(self, name: str, default: object) -> Any:
        if name not in self.attributes and default is None:
            raise self.error(f"the attribute {name!r} is missing")
        return self.attributes.get(name, default)

    def _one(self, name: str, kind: type[T], description: str, default: T | None) -> T:
        value = self._lookup(name, default)
        # Not `isinstance` alone, by which a bool is an int and a DType a str.
        if not isinstance(value, kind) or (kind in (int, str) and type(value) is not kind):
            raise self.error(f"the attribute {name!r} must be {description}")
        return value

    def _list(self, name: str, kind: type[T], description: str, default: Sequence[T] | None) -> tuple[T, ...]:
        values = self._lookup(name, default)
        if not isinstance(values, list | tuple) or any(type(value) is not kind for value in values):
            raise self.error(f"the attribute {name!r} must be {description}")
        return tuple(values)
