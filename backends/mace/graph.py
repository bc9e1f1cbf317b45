"""The operators and constants of a net while it is being built.

Every operator has the data format NONE, so the runtime takes shapes and axes literally and adds no transposes.
Its CPU kernels want channels first, which the layout pass has seen to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np

from irc.backends.emitters import Emitters
from irc.ir import Array, Block, Value

Argument: TypeAlias = int | float | str | Sequence[int]

EMITTERS = Emitters()
"""An emitter takes the graph and a node, and returns a tensor with the result's elements, in any shape."""


@attrs.define(eq=False)
class Tensor:
    """A tensor of the runtime. `hint` is the name that it would like."""

    shape: tuple[int, ...]
    hint: str


@attrs.frozen(eq=False)
class Operator:
    type: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    arguments: dict[str, Argument]


def shape_of(value: Value) -> tuple[int, ...]:
    """The sizes of a legal value. The runtime has no scalars."""
    return value.static_shape or (1,)


def around(shape: Sequence[int], start: int, stop: int) -> tuple[int, int, int]:
    """The element counts of the axes before, within and after `start:stop`."""
    return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


class Graph:
    """Operators in execution order. A reshape is written only where a kernel reads a tensor in another shape."""

    def __init__(self) -> None:
        self.operators: list[Operator] = []
        self.constants: dict[Tensor, Array] = {}
        self.tensors: dict[Value, Tensor] = {}
        self._views: dict[tuple[Tensor | Value, tuple[int, ...]], Tensor] = {}
        self._hint = ""

    def emit_block(self, block: Block) -> None:
        for node in block:
            if node.result.const is None and node.result not in self.tensors:
                self._hint = node.result.name or "".join(node.sources[-1:])
                self.tensors[node.result] = EMITTERS[node](self, node)

    def op(self, type_: str, inputs: Sequence[Tensor], shape: Sequence[int], /, **arguments: Argument) -> Tensor:
        output = Tensor(tuple(shape), self._hint or type_)
        self.operators.append(Operator(type_, tuple(inputs), output, arguments))
        return output

    def constant(self, array: Array, hint: str = "") -> Tensor:
        """A parameter of a kernel. Constant data comes from `view`."""
        tensor = Tensor(array.shape, hint or "Const")
        self.constants[tensor] = array
        return tensor

    def held(self, x: Value | Tensor) -> Tensor:
        """The elements of `x`, in whatever shape they have already."""
        return x if isinstance(x, Tensor) else self.tensors.get(x) or self.view(x, [math.prod(shape_of(x))])

    def view(self, x: Value | Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """The elements of `x` in a shape, by default its own."""
        sizes = tuple(shape or (shape_of(x) if isinstance(x, Value) else x.shape))
        source = self.tensors.get(x, x) if isinstance(x, Value) else x
        if (source, sizes) not in self._views:
            self._views[source, sizes] = self._reshape(source, sizes)
        return self._views[source, sizes]

    def _reshape(self, x: Value | Tensor, shape: tuple[int, ...]) -> Tensor:
        # On loading, the runtime shuffles any constant data of rank 4 as if it were NHWC.
        if isinstance(x, Value) and x.const is not None and len(shape) != 4:
            return self.constant(np.reshape(x.const, shape), x.name)
        x = self.held(x)
        return x if x.shape == shape else self.op("Reshape", [x], shape, dim=shape)
