"""A TensorFlow graph or function body under construction. Its nodes get names when it is saved."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from irc.backends.emitters import Emitters
from irc.backends.graphdef.signatures import SIGNATURES
from irc.formats.tensorflow import DTYPE_CODES
from irc.ir import Array, Block, DType, SequenceType, Value, ops

EMITTERS = Emitters()
"""Each takes the graph and a node, and returns the tensor or tensors of the node's results."""

SMALL = 64
"""The most elements of a constant that is repeated in each function that reads it."""

Kind: TypeAlias = DType | Literal["variant", "string"]
"""What a tensor holds. A sequence is a variant."""

_FIXED: dict[str, Kind] = {"variant": "variant", **{dtype.value: dtype for dtype in DType}}
"""The types in a signature that are no attributes."""


def stored_dtype(dtype: DType) -> DType:
    """Types of under 8 bits, and float8, are written in the type that carries them."""
    return dtype if dtype in DTYPE_CODES else DType.of(dtype.numpy)


def kind_of(value: Value) -> Kind:
    return "variant" if isinstance(value.type, SequenceType) else stored_dtype(value.dtype)


@attrs.frozen
class TypeAttribute:
    kind: Kind


@attrs.define(eq=False)
class Call:
    """One node. An attribute that is a `Graph` is a function. `after` holds its control inputs."""

    op: str
    inputs: Sequence[Tensor] = ()
    attributes: dict[str, Any] = attrs.Factory(dict)
    after: Sequence[Call] = ()
    hint: str = ""


@attrs.define(eq=False)
class Tensor:
    """Output `port` of a node, which a function's body calls `label`; without a node, an argument of a function."""

    kind: Kind
    call: Call | None = None
    port: int = 0
    label: str = "output:0"

    def made_by(self, op: str) -> Call | None:
        return self.call if self.call and self.call.op == op else None

    @property
    def const(self) -> Array | None:
        call = self.made_by("Const")
        return call.attributes["value"].value if call else None


Input: TypeAlias = "Tensor | Value | Array | Sequence[int] | int"
"""An int or a list of ints is an int32 constant."""


@attrs.define(eq=False)
class Graph:
    """Nodes in execution order."""

    arguments: list[Tensor] = attrs.Factory(list)
    calls: list[Call] = attrs.Factory(list)
    results: list[Tensor] = attrs.Factory(list)
    tensors: dict[Value, Tensor] = attrs.Factory(dict)
    is_stateful: bool = False
    """Whether two runs may differ, or one may fail on purpose."""
    _constants: dict[Hashable, Tensor] = attrs.Factory(dict)

    def emit_block(self, block: Block) -> list[Tensor]:
        """Write a block's nodes, and return its results. What it reads must be in `tensors`, or a constant."""
        for node in block:
            emitted = EMITTERS[node](self, node)
            for value, tensor in zip(node.results, [emitted] if isinstance(emitted, Tensor) else emitted, strict=True):
                if tensor.call:
                    tensor.call.hint = tensor.call.hint or value.name
                self.tensors[value] = tensor
        return [self.tensor(value) for value in block.results]

    def tensor(self, source: Input) -> Tensor:
        if isinstance(source, Tensor):
            return source
        if not isinstance(source, Value):
            return self.const(source, None if isinstance(source, np.ndarray) else DType.INT32)
        if source in self.tensors or source.const is None:
            return self.tensors[source]
        return self.const(source.const, source.dtype)

    def const(self, value: npt.ArrayLike, kind: Kind | None = None) -> Tensor:
        assert kind is None or isinstance(kind, DType)
        array = np.asarray(value, kind and kind.numpy)
        dtype = stored_dtype(kind or DType.of(array.dtype))
        key = (dtype, array.shape, array.tobytes()) if array.size <= SMALL else object()
        if key not in self._constants:
            self._constants[key] = self.add("Const", dtype=dtype, value=ops.Constant(array, dtype))
        return self._constants[key]

    def add(self, op: str, *inputs: Input, **attributes: Any) -> Tensor:
        """A node's first output. The type attributes that the inputs determine need not be given."""
        return self.add_all(op, *inputs, **attributes)[0]

    def add_all(self, op: str, *inputs: Input, **attributes: Any) -> list[Tensor]:
        signature, operands = SIGNATURES[op], [self.tensor(source) for source in inputs]
        slots = list(signature.inputs)
        if slots and slots[0].endswith("*"):
            attributes["N"] = len(operands) - len(slots) + 1
            slots[:1] = [slots[0].rstrip("*")] * attributes["N"]
        kinds = {name: value for name, value in attributes.items() if isinstance(value, DType)}
        types: dict[str, Kind] = {slot: x.kind for slot, x in zip(slots, operands, strict=True) if slot not in _FIXED}
        types |= kinds
        call = Call(op, operands, attributes | {name: TypeAttribute(kind) for name, kind in types.items()})
        self.calls.append(call)
        outputs = [
            (f"{name}:{index}", (_FIXED | types)[slot.rstrip("*")])
            for name, slot in signature.outputs
            for index in range(attributes["num_split"] if slot.endswith("*") else 1)
        ]
        return [Tensor(kind, call, port, label) for port, (label, kind) in enumerate(outputs)]

    def add_with_lists(self, call: Call, kinds: Sequence[Kind]) -> list[Tensor]:
        """A node whose one output is a list of tensors of different kinds."""
        self.calls.append(call)
        return [Tensor(kind, call, port, f"output:{port}") for port, kind in enumerate(kinds)]

    def cast(self, source: Input, dtype: DType) -> Tensor:
        x = self.tensor(source)
        if x.kind == dtype:
            return x
        if x.const is None or x.const.size > SMALL:
            return self.add("Cast", x, DstT=dtype)
        return self.const(x.const.astype(dtype.numpy), dtype)

    def integers(self, source: Input) -> Tensor:
        """Sizes or indices in a dtype that ops take for them."""
        x = self.tensor(source)
        return x if x.kind == DType.INT32 else self.cast(x, DType.INT64)

    def shape(self, x: Input, dtype: DType = DType.INT64) -> Tensor:
        return self.add("Shape", x, out_type=dtype)

    def transpose(self, source: Input, perm: Sequence[int]) -> Tensor:
        x, order = self.tensor(source), list(perm)
        if (inner := x.made_by("Transpose")) and (first := inner.inputs[1].const) is not None:
            x, order = inner.inputs[0], first[order].tolist()
        return x if order == sorted(order) else self.add("Transpose", x, order)

    def swap_with_last(self, x: Input, axis: int, rank: int) -> Tensor:
        """For ops that work on the last axis only. It is its own inverse."""
        order = list(range(rank))
        order[axis], order[-1] = order[-1], order[axis]
        return self.transpose(x, order)
