"""The table of TFLite lowerings, and an operator as they see it."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
from flatbuffers import flexbuffers

from irc.frontends.lowering import FunctionT, Lowerings, Unsupported
from irc.frontends.tflite.model import Operator
from irc.frontends.tflite.tensors import dtype_of
from irc.ir import DType, InferenceError, Value, checks

Lowering: TypeAlias = Callable[..., "Value | Sequence[Value]"]
"""`f(b: Builder, node: SourceNode, *inputs: Value)`, which returns the operator's output or outputs.

Quantised inputs arrive as floats, and a float result is quantised as its tensor says. It may raise `Unsupported`.
"""

LOWERINGS: Lowerings[Lowering] = Lowerings()
lowering = LOWERINGS.register

ON_QUANTIZED: set[str] = set()
"""The operators that LiteRT runs on quantised values as they are. Their lowerings get those, not floats."""
WITH_GAPS: set[str] = set()
"""The operators that may omit an input before the last. Their lowerings get None for it."""


def on_quantized(*names: str) -> Callable[[FunctionT], FunctionT]:
    """Register the lowering of operators that only move, order or count elements."""
    ON_QUANTIZED.update(names)
    return lowering(*names)


def with_gaps(*names: str) -> Callable[[FunctionT], FunctionT]:
    WITH_GAPS.update(names)
    return lowering(*names)


@attrs.frozen
class SourceNode:
    """An operator. `node["stride_w"]` is one of its builtin options, by the schema's name."""

    operator: Operator
    updates: dict[int, Value] = attrs.Factory(dict)
    """By position among the inputs, the new values that the lowering gives to variable tensors."""

    def __getitem__(self, option: str) -> Any:
        return self.operator.options[option]

    @property
    def op(self) -> str:
        return self.operator.op

    @property
    def dtype(self) -> DType:
        """That of the first output."""
        return self.output_dtype(0)

    def output_dtype(self, index: int) -> DType:
        checks.require(index < len(self.operator.outputs), "has too few outputs")
        return dtype_of(self.operator.outputs[index])

    def choice(self, option: str, codes: Mapping[str, int]) -> str:
        """The name that an enum of the schema has for an option's value."""
        names = [name for name, code in codes.items() if code == self[option]]
        if not names:
            raise Unsupported(f"{option} {self[option]}")
        return names[0]

    def custom_number(self, key: str, default: float | None = None) -> float:
        """A number or flag among a custom operator's options, which are a FlexBuffer map."""
        try:
            item = flexbuffers.GetRoot(self.operator.custom_options).AsMap[key]
            number = float(item.Value) if item.IsNumeric or item.IsBool else math.nan
        except KeyError:
            number = math.nan if default is None else default
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError, struct.error):
            raise InferenceError("its custom options are damaged") from None
        checks.require(not math.isnan(number), f"its custom options have no number {key!r}")
        return number

    def custom_integer(self, key: str, default: int | None = None) -> int:
        number = self.custom_number(key, default)
        checks.require(abs(number) < 2**31, f"its custom option {key!r} is out of range")
        return int(number)
