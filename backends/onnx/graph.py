"""An ONNX graph under construction. Its tensors get names, and its unread nodes go, when it is saved."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from irc.backends.emitters import Emitters
from irc.ir import Array, Block, DType, Type, Value, ops

EMITTERS = Emitters()
"""Each takes the graph and a node, and returns the tensor or tensors of the node's results."""

SMALL = 64
"""The most elements of a constant that may hold sizes or axes, which shape inference must be able to read."""


@attrs.define(eq=False)
class Tensor:
    """A node's output, a graph's input, or with `constant` an initializer."""

    hint: str = ""
    call: Call | None = None
    constant: ops.Constant | None = None
    type: Type | None = None
    bits: ops.Constant | None = None
    """Makes it a large initializer of `type`, which is already packed as the file holds it."""

    def made_by(self, op_type: str) -> Call | None:
        return self.call if self.call and self.call.op_type == op_type and not self.call.domain else None


@attrs.define(eq=False)
class Call:
    """One ONNX node. An attribute that is a `Graph` is a subgraph."""

    op_type: str
    inputs: list[Tensor | None]
    attributes: dict[str, Any]
    outputs: list[Tensor] = attrs.Factory(list)
    domain: str = ""
    template: Any = None
    """The NodeProto of a node that passes through."""


Input: TypeAlias = "Tensor | Value | Array | Sequence[int] | None"
"""A list of ints is an int64 constant, and None an optional input that is left out."""

_NOT_REPEATABLE = ("If", "Loop", "RandomNormalLike", "RandomUniformLike")


@attrs.define(eq=False)
class Graph:
    """Nodes in execution order. Adding a node that an enclosing graph or this one has gives that node's outputs."""

    opset: int
    parent: Graph | None = None
    tensors: dict[Value, Tensor] = attrs.Factory(dict)
    """What stands for each IR value; shared with the subgraphs."""
    inputs: list[Tensor] = attrs.Factory(list)
    calls: list[Call] = attrs.Factory(list)
    outputs: list[tuple[Tensor, Type]] = attrs.Factory(list)
    _known_calls: dict[Hashable, Call] = attrs.Factory(dict)
    _known_constants: dict[Hashable, Tensor] = attrs.Factory(dict)

    def subgraph(self) -> Graph:
        return Graph(self.opset, self, self.tensors, known_constants=self._known_constants)

    def add_input(self, type_: Type, hint: str = "") -> Tensor:
        self.inputs.append(Tensor(hint, type=type_))
        return self.inputs[-1]

    def emit_block(self, block: Block, arguments: Sequence[Tensor] = ()) -> list[Tensor]:
        """Write a block's nodes, and return its results."""
        self.tensors.update(zip(block.arguments, arguments, strict=True))
        for node in block:
            emitted = EMITTERS[node](self, node)
            for value, tensor in zip(node.results, [emitted] if isinstance(emitted, Tensor) else emitted, strict=True):
                tensor.hint, tensor.type = tensor.hint or value.name, tensor.type or value.type
                self.tensors[value] = tensor
        return [self.tensors[value] for value in block.results]

    def tensor(self, source: Input) -> Tensor:
        if isinstance(source, Tensor):
            return source
        if isinstance(source, Value):
            return self.tensors[source]
        return self.const(source) if isinstance(source, np.ndarray) else self.const(source, DType.INT64)  # type: ignore[arg-type]

    def const(self, value: npt.ArrayLike, dtype: DType | None = None) -> Tensor:
        array = np.asarray(value, dtype and dtype.numpy)
        constant = ops.Constant(array, dtype or DType.of(array.dtype))
        if array.size > SMALL:
            return Tensor(constant=constant)
        key = constant.dtype, array.shape, array.tobytes()
        return self._known_constants.setdefault(key, Tensor(constant=constant))

    def add(self, op_type: str, *inputs: Input, **attributes: Any) -> Tensor:
        """A node with one output. Attributes that are None are left out."""
        return self.add_all(op_type, 1, *inputs, **attributes)[0]

    def add_all(self, op_type: str, count: int, *inputs: Input, **attributes: Any) -> list[Tensor]:
        operands = [None if source is None else self.tensor(source) for source in inputs]
        while operands and operands[-1] is None:
            operands.pop()
        call = Call(op_type, operands, {name: value for name, value in attributes.items() if value is not None})
        if op_type not in _NOT_REPEATABLE:
            key = op_type, count, tuple(operands), repr(call.attributes)
            scope: Graph | None = self
            while scope:
                if key in scope._known_calls:
                    return scope._known_calls[key].outputs
                scope = scope.parent
            self._known_calls[key] = call
        return self.append(call, count)

    def append(self, call: Call, count: int) -> list[Tensor]:
        call.outputs = [Tensor(call=call) for _ in range(count)]
        self.calls.append(call)
        return call.outputs
